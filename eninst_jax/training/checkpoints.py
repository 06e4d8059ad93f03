"""Orbax checkpoints: written in the background, made visible by one rename, and readable on any mesh."""

import contextlib
from collections.abc import Iterator

import jax
import orbax.checkpoint as ocp
from etils import epath

from eninst_jax.errors import UserError
from eninst_jax.records import Tree
from eninst_jax.training.step import State
from eninst_jax.training.workdir import cannot_write, first_line


class Checkpoints:
    """Each is named by the number of updates in it. An old one is deleted only once a newer one is whole."""

    def __init__(self, folder: epath.Path, keep: int) -> None:
        self.folder = folder
        options = ocp.CheckpointManagerOptions(
            max_to_keep=keep,
            cleanup_tmp_directories=True,
            save_root_metadata=False,
            # In the background, a folder that cannot be made is reported only after minutes of waiting for it.
            async_options=ocp.AsyncOptions(create_directories_asynchronously=False),
        )
        self.manager = ocp.CheckpointManager(folder, options=options)

    def latest(self) -> int:
        return self.manager.latest_step() or 0

    def save(self, step: int, state: State, frozen: Tree) -> None:
        """Returns once the arrays are copied. A failure to write them is raised by the next `save` or `wait`."""
        with self._writing():
            self.manager.save(step, args=ocp.args.StandardSave(_by_name(state, frozen)), force=True)

    def restore(self, step: int, state: State, frozen: Tree) -> tuple[State, Tree]:
        """Gives arrays laid out as the arguments are, whatever hosts and devices wrote them."""
        named = _by_name(state, frozen)
        try:
            restored = self.manager.restore(step, args=ocp.args.StandardRestore(named))
        except Exception as error:  # Orbax and TensorStore raise a bare Exception among others.
            raise UserError(
                f"{self.folder / str(step)}: cannot restore this checkpoint ({first_line(error)}). If the data's "
                "classes changed, choose another --workdir; if it is damaged, delete it to go on from the one before."
            ) from error
        return jax.tree.unflatten(jax.tree.structure((state, frozen)), [restored[name] for name in named])

    def wait(self) -> None:
        with self._writing():
            self.manager.wait_until_finished()

    def close(self) -> None:
        with self._writing():
            self.manager.close()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except jax.errors.JaxRuntimeError:
            raise  # Another host failed, not the disk.
        except Exception as error:  # TensorStore reports a full disk as a ValueError, which Orbax may wrap.
            raise cannot_write(self.folder, error) from error


def _by_name(state: State, frozen: Tree) -> dict[str, jax.Array]:
    """The stored form, which names no class: "params.head.kernel", "moments.trace.head.kernel" and so on."""
    return {
        prefix + jax.tree_util.keystr(path, simple=True, separator="."): leaf
        for prefix, tree in (("", state), ("frozen.", frozen))
        for path, leaf in jax.tree.leaves_with_path(tree)
    }
