"""The mesh, and how arrays lie on it. One device is a mesh of size one."""

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from eninst_jax.errors import UserError
from eninst_jax.records import Tree
from eninst_jax.training.job import Training

AXIS = "data"
# Gathering a smaller array costs more than its copies do.
SMALLEST_SHARDED = 1024


def whole_mesh(training: Training) -> Mesh:
    """Every device of every host, ordered so that each host has one stretch of the batch."""
    devices = sorted(jax.devices(), key=lambda device: (device.process_index, device.id))
    multiple = len(devices) * training.accumulation
    if training.batch_size % multiple:
        fitting = -(-training.batch_size // multiple) * multiple
        raise UserError(
            f"a batch of {training.batch_size} does not divide over {len(devices)} devices with accumulation "
            f"{training.accumulation}. Use fewer of either, or pass --config.training.scaled_batch_size={fitting}."
        )
    return Mesh(devices, (AXIS,))


def fitting_mesh(training: Training) -> Mesh:
    """As many of this host's devices as the batch divides over."""
    part, rest = divmod(training.batch_size, training.accumulation)
    if rest:
        raise UserError(f"a batch of {training.batch_size} does not divide into {training.accumulation} parts.")
    devices = jax.local_devices()
    return Mesh(devices[: max(n for n in range(1, len(devices) + 1) if part % n == 0)], (AXIS,))


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def by_example(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(AXIS))


def parameter_shardings(tree: Tree, mesh: Mesh, training: Training) -> Tree:
    """If parameters are "sharded", each large leaf is split along its longest axis that divides."""

    def sharding(leaf: jax.Array) -> NamedSharding:
        axes = [axis for axis, length in enumerate(leaf.shape) if length % mesh.size == 0]
        if training.parameters == "replicated" or leaf.size < SMALLEST_SHARDED or not axes:
            return replicated(mesh)
        return NamedSharding(mesh, PartitionSpec(*[None] * max(axes, key=lambda axis: leaf.shape[axis]), AXIS))

    return jax.tree.map(sharding, tree)


def from_host(tree: Tree, mesh: Mesh, training: Training) -> Tree:
    """Copies arrays that every host has, so that donating the result leaves the caller's own intact."""

    def put(leaf: np.ndarray, sharding: NamedSharding) -> jax.Array:
        return jax.make_array_from_callback(leaf.shape, sharding, lambda index: np.array(leaf[index]))

    tree = jax.tree.map(np.asarray, tree)
    return jax.tree.map(put, tree, parameter_shardings(tree, mesh, training))


def to_host(tree: Tree, mesh: Mesh) -> Tree:
    """Whole NumPy arrays on every host. All hosts must call it."""
    if not all(leaf.is_fully_addressable or leaf.is_fully_replicated for leaf in jax.tree.leaves(tree)):
        tree = jax.jit(lambda tree: tree, out_shardings=replicated(mesh))(tree)
    return jax.device_get(tree)
