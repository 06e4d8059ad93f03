import jax.numpy as jnp
import numpy as np

from eninst_jax.instance.compact.candidates import decay_duplicates, mask_overlaps, spread_seeds


def test_each_of_many_alike_objects_gets_a_seed():
    objects = np.zeros((45, 60), np.float32)
    objects[::3, ::3] = 1
    seeds, left = spread_seeds(objects.ravel(), jnp.ones((objects.size, 1)), objects.shape, 300)
    assert set(seeds.tolist()) == set(np.flatnonzero(objects).tolist()) and left.min() > 0.03


def test_overlaps_and_decay_worked_out_by_hand():
    iou, covered = mask_overlaps(jnp.array([[1, 1, 1, 1], [1, 0, 0, 0], [0, 0, 0, 0]], bool))
    np.testing.assert_allclose([iou[0], covered[0]], [[1, 0.25, 0], [1, 1, 0]])
    np.testing.assert_allclose(decay_duplicates(jnp.array([0.4, 0.8, 0.1]), iou), [0.3, 0.8, 0.1])
