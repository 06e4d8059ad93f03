import dataclasses
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from eninst_jax.instance.condinst.architecture import CondInst
from eninst_jax.model import DetectOptions
from tests.instance.condinst.reference import quick_jit
from tests.instance.condinst.tiny import tiny_model

IMAGES = np.random.default_rng(0).integers(0, 256, (2, 100, 130, 3), np.uint8)
CONTENTS = np.array([[45, 70], [30, 33]], np.int32)
ALL = np.ones((2, 4), bool)


def detect(images, contents, allowed=None, refine=True):
    architecture = dataclasses.replace(tiny_model().architecture, refine=True)
    options = DetectOptions(max_detections=6, refine=refine)
    return architecture.detect(tiny_model().variables, images, contents, options, allowed)


jitted = quick_jit(detect, static_argnames="refine")


def assert_same(ours, expected):
    assert expected.valid.any()
    for name, limit in {"valid": 0, "labels": 0, "scores": 1e-5, "boxes": 1e-2, "probabilities": 2e-3}.items():
        np.testing.assert_allclose(getattr(ours, name), getattr(expected, name), atol=limit, err_msg=name)


@pytest.mark.parametrize(
    ("size", "content", "canvas"),
    [
        ((480, 640), (800, 1067), (800, 1088)),
        ((640, 427), (1199, 800), (1216, 800)),
        ((100, 1000), (133, 1333), (800, 1344)),
        ((1, 1), (800, 800), (800, 800)),
    ],
)
def test_placement(size, content, canvas):
    assert dataclasses.astuple(CondInst().place(size)) == (content, canvas)


def test_any_photo_fits_one_of_a_few_canvases():
    placements = [CondInst().place(size) for size in np.random.default_rng(0).integers(1, 5000, (2000, 2)).tolist()]
    assert all(np.less_equal(placement.content, placement.canvas).all() for placement in placements)
    assert len({placement.canvas for placement in placements}) <= 7


def test_a_larger_canvas_and_what_is_on_it_change_nothing():
    among_noise = jax.device_get(jitted(IMAGES, CONTENTS, ALL))
    alone = jitted(IMAGES[1:, :30, :33], CONTENTS[1:])
    among_noise = among_noise.replace(probabilities=among_noise.probabilities[..., :8, :16])
    assert_same(jax.tree.map(lambda leaf: leaf[1:], among_noise), alone)


def test_imr_changes_the_masks_alone():
    refined, plain = jitted(IMAGES, CONTENTS, ALL), jitted(IMAGES, CONTENTS, ALL, refine=False)
    assert_same(refined.replace(probabilities=plain.probabilities), plain)
    assert np.abs(np.subtract(refined.probabilities, plain.probabilities)).max() > 0.02


def test_only_allowed_classes_are_found_and_other_rows_are_zeros():
    found = jax.device_get(jitted(IMAGES, CONTENTS, np.array([[False, False, True, False], [False] * 4])))
    assert found.valid[0].all() and (found.labels[0] == 2).all()
    assert not any(rows[1].any() for rows in (found.valid, found.boxes, found.scores, found.probabilities))


def check_transformed():
    """Exports a scan of a vmap of `detect`, for any batch, and runs it on one that is split over two devices."""
    jax.config.update("jax_num_cpu_devices", 2)

    def transformed(images, contents):
        mapped = jax.vmap(detect)
        found = jax.lax.map(lambda inputs: mapped(*inputs), (images[None, None], contents[None, None]))
        return jax.tree.leaves(jax.tree.map(lambda leaf: leaf[0, 0], found))

    (batch,) = jax.export.symbolic_shape("batch")
    shapes = [jax.ShapeDtypeStruct((batch, *array.shape[1:]), array.dtype) for array in (IMAGES, CONTENTS)]
    exported = jax.export.export(jax.jit(transformed), platforms=("cpu", "cuda", "tpu"))(*shapes)
    by_image = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "data"), jax.P("data"))
    leaves = quick_jit(exported.call)(*jax.device_put((IMAGES, CONTENTS), by_image))
    expected = jitted(IMAGES, CONTENTS, ALL)
    assert_same(jax.tree.unflatten(jax.tree.structure(expected), leaves), expected)


def test_it_runs_under_vmap_scan_export_and_sharding():
    script = "from tests.instance.condinst.test_architecture import check_transformed; check_transformed()"
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[3], check=True)
