"""Class names in a font that has their letters."""

import functools
import unicodedata

from PIL import Image, ImageDraw, ImageFont

from eninst_jax.records import Category

# Pillow's own font is little more than ASCII. It looks these up among those of Linux, macOS and Windows.
_SYSTEM_FONTS = (
    "DejaVuSans.ttf",
    "NotoSansCJK-Regular.ttc",
    "Arial Unicode.ttf",
    "arial.ttf",
    "msyh.ttc",
    "malgun.ttf",
)
_LONGEST_NAME = 32
_NO_SUCH_LETTER = "\U0010ffff"


@functools.lru_cache(maxsize=64)
def _font(name: str | None, size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont | None:
    try:
        return ImageFont.truetype(name, size) if name else ImageFont.load_default(size)
    except OSError:
        return None


def _rendered(text: str, font_name: str | None, size: int) -> Image.Image:
    font = _font(font_name, size)
    margin = size // 4
    ink = Image.new("L", (round(font.getlength(text)) + 2 * margin if font else 0, size + margin))
    ImageDraw.Draw(ink).text((margin, round(0.95 * size)), text, fill=255, font=font, anchor="ls")
    return ink


def _can_write(text: str, font_name: str | None) -> bool:
    missing = _rendered(_NO_SUCH_LETTER, font_name, 12)
    return all(_rendered(letter, font_name, 12) != missing for letter in set(text) - {" "})


@functools.lru_cache(maxsize=1024)
def _spelling(category: Category) -> tuple[str, str | None]:
    """The name and a font for it. Where no font here has its letters: the name without accents, or else the id."""
    name = " ".join(category.name.split())
    name = name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 3] + "..."
    plain = "".join(letter for letter in unicodedata.normalize("NFKD", name) if not unicodedata.combining(letter))
    choices = [(name, None), *((name, font) for font in _SYSTEM_FONTS), (plain, None)]
    return next((choice for choice in choices if _can_write(*choice)), (f"class {category.id}", None))


def lettering(category: Category, suffix: str, size: int) -> Image.Image:
    """The class's name and then `suffix`, as a mask of ink with a margin. `size` is the font's, in pixels."""
    name, font_name = _spelling(category)
    return _rendered(name + suffix, font_name, size)
