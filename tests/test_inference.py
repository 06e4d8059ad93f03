import subprocess
import sys

import jax
import numpy as np
import pytest

import eninst_jax as en
from tests.tiny import plain_scenes

# Not the model's own size, so that resizing is under test too.
EXAMPLES = plain_scenes(4, (120, 150))
IMAGES = np.stack([example.read_image() for example in EXAMPLES])


def mask_iou(first, second):
    return (first & second).sum((-2, -1)) / np.maximum((first | second).sum((-2, -1)), 1)


def assert_same_objects(out, expected):
    confident = np.asarray(expected["scores"]) > 0.2
    np.testing.assert_allclose(np.asarray(out["scores"])[confident], expected["scores"][confident], atol=1e-3)
    assert (np.asarray(out["masks"])[confident] != expected["masks"][confident]).sum((1, 2)).max() <= 4


@pytest.fixture(scope="module")
def batched(shapes_model):
    return jax.device_get(jax.jit(en.apply)(shapes_model, IMAGES))


def test_apply_finds_the_shapes_in_the_images_own_pixels(batched):
    assert {name: leaf.shape[2:] for name, leaf in batched.items()} == {
        "boxes": (4,),
        "scores": (),
        "labels": (),
        "masks": (120, 150),
        "valid": (),
    }
    assert batched.scores.shape == (4, 100) and (np.diff(batched.scores) <= 0).all()
    assert not any(leaf[~batched.valid].any() for leaf in batched.values())
    for example, masks, labels, boxes in zip(EXAMPLES, batched.masks, batched.labels, batched.boxes, strict=True):
        for index, label in enumerate(example.labels):
            overlaps = mask_iou(masks[:6], example.read_mask(index)) * (labels[:6] == label)
            assert overlaps.max() > 0.7
            np.testing.assert_allclose(boxes[overlaps.argmax()], example.boxes[index], atol=6)


def test_predict_agrees_with_apply(shapes_model, batched):
    for index, image in enumerate(IMAGES):
        found = en.predict(shapes_model, image)
        # Pillow and JAX round their resizing differently.
        np.testing.assert_allclose(found.scores, batched.scores[index, : len(found)], atol=0.03)
        assert mask_iou(found.masks[:, None], batched.masks[index]).max(1).min() > 0.95


def test_vmap_inside_scan(shapes_model, batched):
    def step(count, pair):
        out = jax.vmap(en.apply, (None, 0))(shapes_model, pair)
        return count + out.valid.sum(), out

    count, out = jax.lax.scan(step, 0, IMAGES.reshape(2, 2, *IMAGES.shape[1:]))
    assert count == batched.valid.sum()
    assert_same_objects(jax.tree.map(lambda leaf: leaf.reshape(4, *leaf.shape[2:]), out), batched)


def in_new_process(code, tmp_path, *arguments):
    np.save(tmp_path / "images.npy", IMAGES)
    start = "import sys, jax, numpy as np\nimages = np.load('images.npy')\n"
    subprocess.run([sys.executable, "-c", start + code, *map(str, arguments)], cwd=tmp_path, check=True)
    return np.load(tmp_path / "out.npz")


@pytest.mark.parametrize("axis", ["Explicit", pytest.param("Auto", marks=pytest.mark.slow)])
def test_a_sharded_batch(shapes_model_path, batched, tmp_path, axis):
    code = f"""
jax.config.update("jax_num_cpu_devices", 2)
import eninst_jax as en
mesh = jax.make_mesh((2,), ("data",), axis_types=(jax.sharding.AxisType.{axis},))
out = jax.jit(en.apply)(en.load(sys.argv[1]), jax.device_put(images, jax.NamedSharding(mesh, jax.P("data"))))
assert out.masks.sharding.shard_shape(out.masks.shape)[0] == 2
np.savez("out.npz", **out)
"""
    assert_same_objects(in_new_process(code, tmp_path, shapes_model_path), batched)


def test_an_exported_file_runs_without_the_package(shapes_model_path, batched, tmp_path):
    from eninst_jax.cli.main import main

    main(["export", str(shapes_model_path), "--out", str(tmp_path / "model.jax"), "--size", "120", "150"])
    code = """
sys.modules["eninst_jax"] = sys.modules["flax"] = None
exported = jax.export.deserialize(bytearray(open("model.jax", "rb").read()))
assert exported.platforms == ("cpu", "cuda", "tpu")
np.savez("out.npz", **exported.call(images))
"""
    assert_same_objects(in_new_process(code, tmp_path), batched)


def test_apply_serializes_with_the_model_as_an_argument(shapes_model):
    exported = jax.export.deserialize(jax.export.export(jax.jit(en.apply))(shapes_model, IMAGES).serialize())
    assert exported.in_tree == jax.tree.structure(((shapes_model, IMAGES), {}))
    assert jax.eval_shape(exported.call, shapes_model, IMAGES).masks.shape == (4, 100, 120, 150)


@pytest.mark.parametrize("images", [IMAGES / 255, IMAGES[..., :1], IMAGES[0, 0]])
def test_apply_says_what_images_it_takes(shapes_model, images):
    with pytest.raises(en.UserError, match="uint8 RGB"):
        en.apply(shapes_model, images)


def test_importing_starts_no_device_and_changes_no_setting():
    code = """
import jax
from jax._src import xla_bridge
before = dict(jax.config.values)
import eninst_jax as en
for name in en.__all__:
    getattr(en, name)
import eninst_jax.recipes.compact_adapt, eninst_jax.recipes.semantic_adapt
assert not xla_bridge.backends_are_initialized()
assert {name: jax.config.values[name] for name in before} == before
"""
    subprocess.run([sys.executable, "-c", code], check=True)
