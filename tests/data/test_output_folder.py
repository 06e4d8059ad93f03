import pytest

from eninst_jax.data.output_folder import check_file, check_folder, replacing_folder
from eninst_jax.errors import UserError


def write(folder, *names, kind="results"):
    with replacing_folder(folder, kind=kind) as staging:
        for name in names:
            (staging / name).parent.mkdir(exist_ok=True)
            (staging / name).write_text(name)


def visible(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("[!.]*") if path.is_file())


def test_a_second_run_leaves_nothing_of_the_first(tmp_path):
    write(tmp_path / "a" / "out", "one", "sub/two")
    (tmp_path / "a" / "out" / ".DS_Store").touch()
    write(tmp_path / "a" / "out", "three", "sub/four")
    assert visible(tmp_path / "a" / "out") == ["sub/four", "three"]


def test_the_working_directory_can_be_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("one", "two"):
        write(type(tmp_path)(), name)
    assert visible(tmp_path) == ["two"]


@pytest.mark.parametrize("name", ["notes.txt", "sub/notes.txt", "one"])
def test_files_that_a_user_added_or_edited_are_never_replaced(tmp_path, name):
    write(tmp_path, "one", "sub/two")
    (tmp_path / name).write_text("mine")
    with pytest.raises(UserError, match=name):
        write(tmp_path, "one")
    assert (tmp_path / name).read_text() == "mine"


def test_hidden_files_in_a_replaced_subfolder_are_not_lost(tmp_path):
    write(tmp_path / "out", "sub/two")
    (tmp_path / "out" / "sub" / ".notes").write_text("mine")
    with pytest.raises(UserError, match="notes"):
        write(tmp_path / "out", "sub/two")


def test_one_kind_of_result_does_not_replace_another(tmp_path):
    write(tmp_path, "weights", kind="model")
    with pytest.raises(UserError, match="model"):
        write(tmp_path, "one")


def test_a_failure_keeps_the_earlier_results_and_makes_no_folder(tmp_path):
    write(tmp_path / "old", "one")
    for name in ("old", "new"):
        with pytest.raises(UserError, match="No space"), replacing_folder(tmp_path / name, kind="results") as staging:
            (staging / "two").touch()
            raise OSError(28, "No space left on device")
    assert visible(tmp_path) == ["old/one"]
    assert not (tmp_path / "new").exists()


def test_a_file_in_the_way_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="this is a file"):
        check_folder(tmp_path / "file" / "out", kind="results")
    with pytest.raises(UserError, match="the input"):
        check_file(tmp_path / "file", source=tmp_path / "file")
