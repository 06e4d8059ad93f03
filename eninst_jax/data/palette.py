"""A colour for each number, the same in label pictures and overlays."""

import colorsys

_GOLDEN_RATIO = (5**0.5 - 1) / 2


def color_of(number: int) -> tuple[int, int, int]:
    """Steps of the golden ratio keep nearby numbers' hues far apart. Blues are paler, to carry black text."""
    hue = (0.33 + number * _GOLDEN_RATIO) % 1
    saturation = 0.85 - 0.13 * (number % 3)
    red, green, blue = colorsys.hsv_to_rgb(hue, min(saturation, 0.5) if 0.6 < hue < 0.78 else saturation, 1)
    return round(255 * red), round(255 * green), round(255 * blue)
