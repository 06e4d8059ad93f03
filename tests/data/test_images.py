import numpy as np
import pytest
from PIL import Image, ImageOps

from eninst_jax.data.images import as_image, image_size, read_image
from tests.data.scenes import SIZE, assert_refused, photo, save, save_turned

GREY = photo()[..., 0]


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("RGB", ".JPG"), ("RGBA", ".png"), ("CMYK", ".jpg"), ("CMYK", ".tif"), ("RGB", ".webp"), ("RGB", ".bmp")],
)
def test_colour_modes(tmp_path, mode, suffix):
    pixels = read_image(save(tmp_path / f"a{suffix}", Image.fromarray(photo()).convert(mode)))
    assert pixels.dtype == np.uint8
    assert np.abs(pixels.astype(int) - photo()).mean() < 3


@pytest.mark.parametrize("options", [{}, {"transparency": bytes(range(256))}])
def test_palette(tmp_path, options):
    picture = Image.fromarray(photo()).quantize()
    np.testing.assert_array_equal(read_image(save(tmp_path / "a.png", picture, **options)), picture.convert("RGB"))


@pytest.mark.parametrize(
    ("pixels", "suffix"),
    [
        (GREY, ".png"),
        (np.dstack([GREY, np.full_like(GREY, 255)]), ".png"),
        (GREY * np.uint16(257), ".png"),
        (GREY * np.uint16(257), ".tif"),
        ((GREY / 255).astype(np.float32), ".tif"),
    ],
    ids=["8-bit", "alpha", "16-bit", "16-bit tiff", "float"],
)
def test_grey(tmp_path, pixels, suffix):
    np.testing.assert_array_equal(read_image(save(tmp_path / f"a{suffix}", pixels)), np.dstack([GREY] * 3))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_orientation(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = save(tmp_path / f"a{suffix}", photo(), exif=exif)
    with Image.open(path) as picture:
        upright = np.asarray(ImageOps.exif_transpose(picture))
    np.testing.assert_array_equal(read_image(path), upright)
    assert image_size(path) == upright.shape[:2]


def test_labels_from_a_tool_that_ignored_exif_get_the_stored_pixels(tmp_path):
    path = save_turned(tmp_path / "a.png", photo())
    np.testing.assert_array_equal(read_image(path, size=SIZE), photo())
    np.testing.assert_array_equal(read_image(path, size=SIZE[::-1]), np.rot90(photo()))


@pytest.mark.parametrize("size", [(20, 20), (1, 1), (100, 1000), (6000, 8000)])
def test_sizes(tmp_path, size):
    pixels = read_image(save(tmp_path / "a.jpg", Image.new("L", size[::-1], 77)))
    assert pixels.shape == (*size, 3)
    assert pixels[-1, -1].tolist() == [77] * 3


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
def test_a_truncated_image_is_named(tmp_path, suffix):
    path = save(tmp_path / f"cut{suffix}", np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert_refused(lambda: read_image(path), path)


def test_what_is_not_an_image_is_named(tmp_path):
    assert_refused(lambda: read_image(save(tmp_path / "page.jpg", "<html>")), "page.jpg", "not an image")
    assert_refused(lambda: read_image(tmp_path / "lost.jpg"), "lost.jpg", "no such image")


@pytest.mark.parametrize("side", [13_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    assert_refused(lambda: read_image(save(tmp_path / "a.pgm", f"P5 {side} {side} 255 ")), "160 megapixels")


@pytest.mark.parametrize("convert", [Image.fromarray, lambda x: x / 255, np.float32, np.int64, np.ndarray.tolist])
def test_arrays(convert):
    np.testing.assert_array_equal(as_image(convert(photo())), photo())


def test_arrays_that_are_not_images():
    assert_refused(lambda: as_image(photo().transpose(2, 0, 1)), "(3, 48, 64)")
    assert_refused(lambda: as_image(photo() / 127.5 - 1), "-1")
    assert_refused(lambda: as_image(np.full((4, 4), np.nan)), "nan")
    assert_refused(lambda: as_image(np.zeros((0, 4), np.uint8)), "4 x 0")
