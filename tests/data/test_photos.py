from eninst_jax.data.files import OUTPUT_MARKER
from eninst_jax.data.photos import find_photos
from tests.data.scenes import assert_refused, save


def touch(root, *names):
    return [save(root / name, "") for name in names]


def test_a_folder_is_searched_in_natural_order(tmp_path):
    touch(tmp_path, "10.jpg", "2.JPG", "day 1/é.png", "phone.HEIC", "notes.txt", "._2.JPG", ".trash/3.jpg")
    touch(tmp_path, f"out/{OUTPUT_MARKER}", "out/overlays/2.jpg", "__MACOSX/4.jpg")
    (tmp_path / "day 1/loop").symlink_to(tmp_path)
    found = find_photos([tmp_path, tmp_path / "10.jpg"])
    assert [photo.name for photo in found] == ["2.JPG", "10.jpg", "day 1/é.png", "phone.HEIC"]
    assert [photo.stem for photo in found] == ["2", "10", "day 1/é", "phone"]
    assert [photo.path for photo in found] == [tmp_path / photo.name for photo in found]


def test_folders_enter_names_only_where_names_clash(tmp_path):
    first, second, third = touch(tmp_path, "a/1.jpg", "b/1.jpg", "b/2.jpg")
    assert [photo.name for photo in find_photos([third, first])] == ["2.jpg", "1.jpg"]
    assert [photo.name for photo in find_photos([first, second.parent])] == ["a/1.jpg", "b/1.jpg", "b/2.jpg"]


def test_stems_never_clash_even_without_case(tmp_path):
    touch(tmp_path, "a.jpg", "a.png", "A.webp", "a_jpg.bmp", "b.jpg")
    assert [photo.stem for photo in find_photos([tmp_path])] == ["a_jpg_", "a_png", "A_webp", "a_jpg", "b"]


def test_a_missing_file_fails_alone_but_no_photos_at_all_is_refused(tmp_path):
    assert_refused(lambda: find_photos([tmp_path]), tmp_path, "no images")
    assert_refused(lambda: find_photos([tmp_path / "lost.jpg"]), "lost.jpg", "no such")
    assert len(find_photos([tmp_path / "lost.jpg", *touch(tmp_path, "a.jpg")])) == 2
