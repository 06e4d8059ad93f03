import pytest

from eninst_jax.training.loop import train_recipe
from tests.training.toy import Toy


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    """The work folder of the toy's whole run, on one device. Copy it before changing it."""
    workdir = tmp_path_factory.mktemp("unbroken")
    train_recipe(Toy(), workdir)
    return workdir
