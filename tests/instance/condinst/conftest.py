import jax
import pytest
import safetensors.numpy

from eninst_jax.weights.adelaidet import import_checkpoint
from tests.instance.condinst.reference import recorded_weights


@pytest.fixture(scope="session")
def recorded_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("adelaidet") / "condinst.safetensors"
    safetensors.numpy.save_file(recorded_weights(), path)
    model = import_checkpoint(path)
    path.unlink()
    return jax.device_put(model)


@pytest.fixture(autouse=True)
def true_float32():
    with jax.default_matmul_precision("highest"):
        yield
