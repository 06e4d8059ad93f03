"""Placing name tags on a picture so that none covers another."""

import numpy as np
from PIL import Image


class Tags:
    def __init__(self, picture: Image.Image) -> None:
        self._picture = picture
        self._taken = np.zeros((0, 4), int)

    def place(self, ink: Image.Image, color: tuple[int, int, int], corners: list[tuple[int, int]]) -> None:
        """Draws the tag with its top left at the first of the (x, y) `corners` that has room, if any has."""
        extent = np.array(ink.size)
        for corner in corners:
            start = np.minimum(corner, self._picture.size - extent).clip(min=0)
            end = start + extent
            if not ((start < self._taken[:, 2:]) & (end > self._taken[:, :2])).all(1).any():
                box = tuple(np.concatenate([start, end]).tolist())
                self._picture.paste(color, box)
                self._picture.paste((0, 0, 0), box, ink)
                self._taken = np.vstack([self._taken, box])
                return
