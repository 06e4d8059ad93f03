import jax
import numpy as np

from eninst_jax.ops.resize import resize_corners
from eninst_jax.semantic.prototypes import mean_prototype, prototype_terms, target_cells
from eninst_jax.semantic.ridge import RidgeComparison
from tests.instance.condinst.reference import quick_jit


def test_a_target_between_the_sampled_pixels_gets_its_cell():
    masks = np.zeros((2, 33, 33), np.uint8)
    masks[0, 3, 29] = 1
    cells = quick_jit(lambda masks: target_cells(masks, (5, 5), resize_corners))(masks)
    assert np.argwhere(np.asarray(cells)[..., 0]).tolist() == [[0, 0, 4]]


def test_each_shot_counts_once_and_a_negative_not_at_all():
    cells = np.array([[1, 1, 1], [1, 0, 0], [0, 0, 0]], np.float32)[:, None, :, None]
    terms = prototype_terms(np.array([[2.0], [4.0], [99.0]]), cells)
    assert mean_prototype(jax.tree.map(lambda x: x[None], terms)) == 3


def test_the_first_filter_is_a_weighted_ridge_regression():
    rng = np.random.default_rng(0)
    features, mask = rng.normal(size=(1, 5, 5, 1, 6)).astype(np.float32), rng.choice([0, 1, 255], (1, 5, 5))
    network = RidgeComparison(
        (1, 6), width=4, dilations=(), penalty=3.0, sharpness=1.0, objectness_odds=1.0, offset=0.0
    )
    variables = {"batch_stats": {"centre": np.zeros((1, 6), np.float32)}}

    def filters(module, features, mask):
        return module.condense(jax.tree.map(lambda x: x[None], module.summarize(features, mask)))["filters"][0]

    found = quick_jit(lambda *inputs: network.apply(variables, *inputs, method=filters))(features, mask)
    tokens, mask = features.reshape(25, 6), mask.ravel()
    tokens = tokens / np.linalg.norm(tokens, axis=1, keepdims=True)
    roots = np.sqrt((mask == 0) / (mask == 0).sum() + 0.3 * (mask == 1) / (mask == 1).sum())
    rows = np.concatenate([roots[:, None] * tokens, np.sqrt(3 / 6) * np.eye(6)])
    expected = np.linalg.lstsq(rows, np.concatenate([roots * (mask == 1), np.zeros(6)]))[0]
    np.testing.assert_allclose(found[0], expected / np.linalg.norm(expected), atol=1e-5)
