"""`eninst demo`: both tasks, on photos that scikit-image ships."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from eninst_jax.adapting import adapt
from eninst_jax.cli.process import say
from eninst_jax.data.dataset import Dataset, Example
from eninst_jax.data.output_folder import replacing_folder
from eninst_jax.errors import UserError
from eninst_jax.predicting import predict
from eninst_jax.viz.overlays import draw_overlay

# All model-labelled. The coins are the four in the photo's top left corner, which is all that training sees of it.
_COINS_CORNER = (slice(0, 156), slice(0, 128))
_COIN_BOXES = ((22, 34, 67, 74), (80, 38, 120, 75), (25, 104, 67, 145), (84, 107, 122, 144))
_MOTORCYCLE_OUTLINE = (
    "92,198 140,200 138,155 165,148 168,163 250,168 280,192 350,190 385,165 355,172 410,122 435,130 412,160 462,158 "
    "468,120 500,100 498,78 545,98 535,120 580,120 580,142 560,150 550,200 580,262 625,280 645,310 682,360 680,415 "
    "640,450 590,435 545,395 520,345 506,310 528,278 492,218 468,240 478,300 462,350 420,380 340,372 338,432 324,436 "
    "324,372 280,350 255,385 205,402 150,380 121,320 130,275 150,243 112,248 118,222 92,220"
)
_PANEL_HEIGHT, _GAP = 400, 12


def run(out: Path) -> None:
    try:
        from skimage import data
    except ImportError as error:
        raise UserError("the demo's photos come with scikit-image. Run `pip install scikit-image`.") from error
    coins, (left_view, right_view, _) = np.dstack([data.coins()] * 3), data.stereo_motorcycle()
    outline = Image.new("L", left_view.shape[1::-1])
    ImageDraw.Draw(outline).polygon([int(number) for number in _MOTORCYCLE_OUTLINE.replace(",", " ").split()], 1)
    coin_shots = Example.from_arrays(coins[_COINS_CORNER], boxes=_COIN_BOXES)
    motorcycle_shot = Example.from_arrays(left_view, masks=[np.asarray(outline)])
    other_view = right_view[:, ::-1]

    with replacing_folder(out, kind="demo") as folder:
        say("learning coins from four boxes")
        found = predict(adapt(Dataset.from_examples([coin_shots], ["coin"])), coins)
        _side_by_side(_with_labels(coin_shots), draw_overlay(coins, found)).save(folder / "instance.jpg", quality=90)
        say("learning motorcycles from one rough outline")
        found = predict(adapt(Dataset.from_examples([motorcycle_shot], ["motorcycle"]), task="semantic"), other_view)
        picture = _side_by_side(_with_labels(motorcycle_shot), draw_overlay(other_view, found))
        picture.save(folder / "semantic.jpg", quality=90)
    print(f"Each picture has the labels on the left, and the result on the right:\n  {out / 'instance.jpg'}")
    print(f"  {out / 'semantic.jpg'}")


def _with_labels(example: Example) -> np.ndarray:
    picture = Image.fromarray(example.read_image())
    for index, box in enumerate(example.boxes.tolist()):
        if example.has_mask(index):
            picture.paste("yellow", mask=Image.fromarray(example.read_mask(index) * np.uint8(110)))
        else:
            ImageDraw.Draw(picture).rectangle(box, outline="yellow")
    return np.asarray(picture)


def _side_by_side(*pictures: np.ndarray) -> Image.Image:
    panels = [Image.fromarray(p).resize((p.shape[1] * _PANEL_HEIGHT // len(p), _PANEL_HEIGHT)) for p in pictures]
    gap = np.full((_PANEL_HEIGHT, _GAP, 3), 255, np.uint8)
    return Image.fromarray(np.hstack([part for panel in panels for part in (gap, np.asarray(panel))][1:]))
