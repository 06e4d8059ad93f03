import jax.numpy as jnp
import numpy as np

from eninst_jax.instance.compact.candidates import decay_duplicates, keep_small_islands, mask_overlaps, spread_seeds


def test_each_of_many_alike_objects_gets_a_seed():
    objects = np.zeros((45, 60), np.float32)
    objects[::3, ::3] = 1
    seeds, left = spread_seeds(objects.ravel(), jnp.ones((objects.size, 1)), objects.shape, 300)
    assert set(seeds.tolist()) == set(np.flatnonzero(objects).tolist()) and left.min() > 0.03


def test_only_a_small_island_is_cut_from_the_rest_of_its_mask():
    row = jnp.array([[1.0, 1, 0.2, 0, *[1] * 12]])
    small, large = keep_small_islands(jnp.stack([row, row]), jnp.array([0, 4]))
    np.testing.assert_allclose(small[0], [1, 1, 0.2, *[0] * 13])
    np.testing.assert_allclose(large, row)


def test_overlaps_and_decay_worked_out_by_hand():
    iou, covered = mask_overlaps(jnp.array([[1, 1, 1, 1], [1, 0, 0, 0], [0, 0, 0, 0]], bool))
    np.testing.assert_allclose([iou[0], covered[0]], [[1, 0.25, 0], [1, 1, 0]])
    np.testing.assert_allclose(decay_duplicates(jnp.array([0.4, 0.8, 0.1]), iou), [0.3, 0.8, 0.1])
