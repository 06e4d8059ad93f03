import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

from eninst_jax.errors import UserError
from eninst_jax.weights import torch_file
from eninst_jax.weights.torch_file import read_state_dict

FILES = Path(__file__).parent / "torch_files"
both_formats = pytest.mark.parametrize("name", ["zip.pth", "legacy.pth"])


@both_formats
def test_it_reads_the_model_that_pytorch_saved(name):
    grid = np.arange(24).reshape(2, 3, 4)
    expected = {"weight": [1, 1], "bias": [0, 0], "running_mean": [0, 0], "running_var": [1, 1]}
    expected |= {"num_batches_tracked": 0, "transposed": grid.transpose(2, 0, 1), "window": grid[1, 1:, 2:]}
    expected |= {"grid": grid, "parameter": grid + 1, "half": grid, "bfloat": grid}
    tensors = read_state_dict(FILES / name)
    assert tensors.keys() == expected.keys()
    for key, tensor in tensors.items():
        np.testing.assert_array_equal(tensor.astype(float), np.asarray(expected[key], float), key, strict=True)


@both_formats
def test_a_download_cut_short_is_refused(name, tmp_path):
    whole = (FILES / name).read_bytes()
    for length in [*range(0, len(whole), 97), len(whole) - 1]:
        (tmp_path / name).write_bytes(whole[:length])
        with pytest.raises(UserError, match="not a whole file"):
            read_state_dict(tmp_path / name)


@both_formats
def test_a_file_past_the_limit_is_refused(name, monkeypatch):
    monkeypatch.setattr(torch_file, "MAX_BYTES", 1000)
    with pytest.raises(UserError, match="holds over"):
        read_state_dict(FILES / name)


def test_nothing_that_the_file_names_is_run(tmp_path):
    class Touching:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    with zipfile.ZipFile(tmp_path / "zip.pth", "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({"model": {"weight": Touching()}}))
    (tmp_path / "legacy.pth").write_bytes(pickle.dumps(Touching()))
    for name, cause in (("zip.pth", "no dict of tensors"), ("legacy.pth", "not a whole file")):
        with pytest.raises(UserError, match=cause):
            read_state_dict(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"absent\.pth: cannot read this file \(No such file"):
        read_state_dict(tmp_path / "absent.pth")
