import jax
import numpy as np
import pytest

from eninst_jax.instance.condinst.initial import initial_variables
from eninst_jax.instance.condinst.network import Layout, variable_shapes


def test_the_published_distributions():
    shapes = variable_shapes(Layout(blocks=(1, 1, 1, 1), width=2, channels=64, tower_depth=1, mask_depth=1), 20)
    params = initial_variables(jax.random.key(0), shapes)["params"]
    for layer in (params["class_tower"]["conv1"], params["controller"], params["classifier"]):
        assert layer["kernel"].std() == pytest.approx(0.01, rel=0.05)
    np.testing.assert_allclose(1 / (1 + np.exp(-params["classifier"]["bias"])), 0.01, rtol=1e-5)
    assert abs(params["fpn"]["output4"]["kernel"]).max() == pytest.approx((3 / (9 * 64)) ** 0.5, rel=0.01)
    assert abs(params["mask_branch"]["output"]["kernel"]).max() == pytest.approx(128**-0.5, rel=0.01)
    assert params["box_scale3"] == 1 and (params["box_tower"]["norm1"]["scale"] == 1).all()
    assert not params["box"]["bias"].any()
