import jax
import jax.numpy as jnp
import numpy as np
import scipy.stats

from eninst_jax.instance.mixup import Mixup, draw_mixup

MIXUP = Mixup(jnp.array(0.75), jnp.array([1, 2, 0]))


def test_features_blend_with_their_partners():
    np.testing.assert_allclose(MIXUP.features(jnp.array([[4.0], [8.0], [0.0]])), [[5], [6], [1]])


def test_the_loss_blends_own_and_partners_targets():
    def loss(targets):
        return (jnp.array([1.0, 10, 100]) * targets["y"]).sum()

    assert MIXUP.loss(loss, {"y": jnp.array([1.0, 2, 3])}) == 0.75 * 321 + 0.25 * 132


def test_draws_are_beta_weights_and_permutations():
    draws = jax.jit(jax.vmap(lambda key: draw_mixup(key, 4)))(jax.random.split(jax.random.key(0), 2000))
    assert scipy.stats.kstest(np.asarray(draws.weight), scipy.stats.beta(2, 2).cdf).pvalue > 0.01
    assert (np.sort(np.asarray(draws.partners)) == np.arange(4)).all()
    assert len(np.unique(np.asarray(draws.partners), axis=0)) == 24
