"""A run's scalars, in metrics.jsonl and for TensorBoard."""

import json
import tempfile
from pathlib import Path

from etils import epath
from tensorboardX import SummaryWriter

from eninst_jax.training import workdir


class Logs:
    """Goes on from `start`, dropping what an earlier attempt logged after the checkpoint that it left."""

    def __init__(self, folder: epath.Path, start: int) -> None:
        self.folder = folder
        # An object store cannot append, so its logs grow on this host and are copied at each checkpoint.
        self.staging = tempfile.TemporaryDirectory() if workdir.is_remote(folder) else None
        self.local = Path(self.staging.name if self.staging else folder)
        earlier = (folder / workdir.METRICS).read_text() if (folder / workdir.METRICS).exists() else ""
        # What follows the last newline is empty, or a line that a kill cut short.
        kept = [f"{line}\n" for line in earlier.split("\n")[:-1] if json.loads(line)["step"] <= start]
        workdir.write_whole(epath.Path(self.local / workdir.METRICS), "".join(kept))
        self.tensorboard = SummaryWriter(str(self.local / workdir.TENSORBOARD), purge_step=start + 1, flush_secs=10)

    def write(self, step: int, scalars: dict[str, float]) -> None:
        with (self.local / workdir.METRICS).open("a") as file:
            file.write(json.dumps({"step": step, "loss": scalars["loss"], **scalars}) + "\n")
        for name, value in scalars.items():
            self.tensorboard.add_scalar(name, value, step)

    def flush(self) -> None:
        self.tensorboard.flush()
        if self.staging:
            workdir.upload(self.local, self.folder)

    def close(self) -> None:
        self.tensorboard.close()
        if self.staging:
            workdir.upload(self.local, self.folder)
            self.staging.cleanup()
