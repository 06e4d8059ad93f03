"""ENInst's published experiments on COCO and VOC, and where their data is expected."""

import dataclasses

from eninst_jax.data.splits import VOC_CLASSES, VOC_NOVEL_SPLITS
from eninst_jax.errors import UserError
from eninst_jax.recipes.condinst_base import CondInstBase
from eninst_jax.recipes.condinst_finetune import CondInstFinetune
from eninst_jax.recipes.condinst_schedules import base_training, finetune_steps, finetune_training

COCO_DATA, COCO_IMAGES = "datasets/cocosplit/datasplit/trainvalno5k.json", "datasets/coco/trainval2014"
VOC_DATA = "datasets/VOCdevkit/VOC2012/ImageSets/Segmentation/train.txt"


def coco_base() -> CondInstBase:
    return CondInstBase(data=COCO_DATA, images=COCO_IMAGES, novel=VOC_CLASSES, training=base_training(90_000))


def voc_base(split: int) -> CondInstBase:
    return CondInstBase(data=VOC_DATA, novel=_voc_novel(split), training=base_training(20_000))


def coco_finetune(shots: int, *, baseline: bool = False) -> CondInstFinetune:
    recipe = CondInstFinetune(
        base="runs/coco_base/model",
        data=COCO_DATA,
        images=COCO_IMAGES,
        novel=VOC_CLASSES,
        shots=shots,
        training=finetune_training(finetune_steps("coco", shots, baseline=baseline)),
    )
    return _as_baseline(recipe) if baseline else recipe


def voc_finetune(split: int, shots: int, *, baseline: bool = False) -> CondInstFinetune:
    recipe = CondInstFinetune(
        base=f"runs/voc_base_{split}/model",
        data=VOC_DATA,
        novel=_voc_novel(split),
        shots=shots,
        ncc_noise=10,
        training=finetune_training(finetune_steps("voc", shots, baseline=baseline)),
    )
    return _as_baseline(recipe) if baseline else recipe


def _as_baseline(recipe: CondInstFinetune) -> CondInstFinetune:
    return dataclasses.replace(recipe, ncc=False, mixup=False, refine=False)


def _voc_novel(split: int) -> tuple[str, ...]:
    if split not in VOC_NOVEL_SPLITS:
        raise UserError(f"VOC has no split {split}. Choose 1, 2 or 3.")
    return VOC_NOVEL_SPLITS[split]
