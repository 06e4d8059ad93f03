import numpy as np
import pytest

from eninst_jax.errors import UserError
from eninst_jax.recipes.token_cache import disk_array


def test_an_array_that_the_disk_cannot_hold_is_refused():
    with pytest.raises(UserError, match="TMPDIR"):
        disk_array((10**8, 10**8), np.float16)
