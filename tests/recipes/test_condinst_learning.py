"""Whole runs through the real entry point. Each takes minutes."""

import json
import subprocess
import sys

import pytest

import eninst_jax as en
from eninst_jax.data.shapes import shapes_dataset
from eninst_jax.data.splits import VOC_CLASSES, class_key
from eninst_jax.evaluating import evaluate

pytestmark = pytest.mark.slow


def launch(config, workdir, settings):
    flags = [f"--config.{name}={value}" for name, value in settings.items()]
    subprocess.run([sys.executable, "-m", "launch.train", "--config", config, "--workdir", workdir, *flags], check=True)
    return en.load(workdir / "model")


def ap50(model, dataset):
    scores = evaluate(model, dataset)
    print({kind: {name: round(scores[kind][name], 1) for name in ("AP", "AP50")} for kind in ("bbox", "segm")})
    return scores["bbox"]["AP50"], scores["segm"]["AP50"]


def write_four_photos(coco, path, *, novel, masks=True):
    """The first landscape photos whose objects of these classes are all large enough to see at 96 x 128."""
    categories = [category for category in coco["categories"] if (class_key(category["name"]) in VOC_CLASSES) == novel]
    ids, images, annotations = {category["id"] for category in categories}, [], []
    for image in sorted(coco["images"], key=lambda image: image["id"]):
        objects = [one for one in coco["annotations"] if one["image_id"] == image["id"] and one["category_id"] in ids]
        shares = [one["area"] / (image["width"] * image["height"]) for one in objects]
        if len(images) < 4 and image["width"] > image["height"] and shares and 0.08 < min(shares) <= max(shares) < 0.5:
            images.append(image)
            annotations += [one if masks else one | {"segmentation": []} for one in objects]
    path.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))
    return path


def test_the_paper_model_finds_real_photos_and_then_learns_new_classes_from_boxes(shared_data, tmp_path):
    coco = json.loads((shared_data / "coco-mini/annotations/instances_train2017.json").read_text())
    images = shared_data / "coco-mini/train2017"
    cheap = {"images": images, "augmentation.scales": "(1.0,)", "augmentation.mirror": False}
    cheap |= {"training.batch_size": 4, "training.log_every": 5}

    data = write_four_photos(coco, tmp_path / "base.json", novel=False)
    settings = {"data": data, "architecture.short_side": 96, "architecture.long_side": 128}
    # With half the batch and no time for a long warm-up, the paper's rates are unstable.
    settings |= {"training.steps": 60, "training.optimizer.warmup_steps": 10, "training.optimizer.learning_rate": 0.003}
    base = launch("condinst_r50_coco_base", tmp_path / "base", cheap | settings)
    assert min(ap50(base, en.read_dataset(data, images=images))) > 50

    boxes = write_four_photos(coco, tmp_path / "boxes.json", novel=True, masks=False)
    settings = {"data": boxes, "base": tmp_path / "base/model", "novel": "()", "shots": 0}
    settings |= {
        "training.steps": 120,
        "training.optimizer.warmup_steps": 8,
        "training.optimizer.learning_rate": 0.0025,
    }
    # A base that has seen four photos needs what docs/eninst.md advises for a weak one.
    settings |= {"new_controller": True, "supervision.pairwise_warmup": 500}
    settings |= {"training.optimizer.rate_factors": "(('controller', 0.05),)"}
    tuned = launch("eninst_r50_coco", tmp_path / "tuned", cheap | settings)
    truth = write_four_photos(coco, tmp_path / "truth.json", novel=True)
    boxes_ap50, masks_ap50 = ap50(tuned, en.read_dataset(truth, images=images))
    assert boxes_ap50 > 50 and masks_ap50 > 20


def test_the_smoke_model_finds_unseen_shapes_and_adapts(tmp_path):
    base, unseen = launch("smoke_instance", tmp_path, {}), shapes_dataset(32, 64, 1)
    assert min(ap50(base, unseen)) > 40
    assert min(ap50(en.adapt(shapes_dataset(32, 64, 2), shots=5, base=base), unseen)) > 40
