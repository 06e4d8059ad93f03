"""Wrote the two checkpoints here, with PyTorch 2.16. The tests only read them."""

import argparse
import collections
from pathlib import Path

import numpy as np
import torch

grid = torch.arange(24.0).reshape(2, 3, 4)
state = torch.nn.BatchNorm2d(2).state_dict()
state.update(
    grid=grid,
    transposed=grid.permute(2, 0, 1),
    window=grid[1, 1:, 2:],
    parameter=torch.nn.Parameter(grid + 1),
    half=grid.half(),
    bfloat=grid.bfloat16(),
)
checkpoint = {
    "model": state,
    "optimizer": {"state": {0: {"momentum_buffer": grid * 2}}},
    "scheduler": {"milestones": collections.Counter([3, 5]), "best": np.float64(0.5), "seen": {1, 2}},
    "arguments": argparse.Namespace(rate=0.1),
}
torch.save(checkpoint, Path(__file__).with_name("zip.pth"))
torch.save(checkpoint, Path(__file__).with_name("legacy.pth"), _use_new_zipfile_serialization=False)
