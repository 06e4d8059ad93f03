"""A run's scalars, in metrics.jsonl and for TensorBoard."""

import json
import re
import tempfile
import time
from pathlib import Path

from etils import epath
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary

from eninst_jax.training import workdir

_WHOLE_LINE = re.compile(r'^\{"step": (\d+),.*\}\n', re.MULTILINE)


class Logs:
    """Goes on from `start`, dropping what an earlier attempt logged after the checkpoint that it left."""

    def __init__(self, folder: epath.Path, start: int) -> None:
        self.folder = folder
        # An object store cannot append, so its logs grow on this host and are copied at each checkpoint.
        self.staging = tempfile.TemporaryDirectory() if workdir.is_remote(folder) else None
        self.local = Path(self.staging.name if self.staging else folder)
        earlier = (folder / workdir.METRICS).read_text() if (folder / workdir.METRICS).exists() else ""
        kept = [line[0] for line in _WHOLE_LINE.finditer(earlier) if int(line[1]) <= start]
        workdir.write_whole(epath.Path(self.local / workdir.METRICS), "".join(kept))
        (self.local / workdir.TENSORBOARD).mkdir(exist_ok=True)
        # SummaryWriter writes from a thread, whose death on a full disk would block the run for good.
        self.events = EventsWriter(str(self.local / workdir.TENSORBOARD / "events"))
        # This tells TensorBoard to drop the earlier attempt's later steps too.
        restart = SessionLog(status=SessionLog.START)
        self.events.write_event(Event(wall_time=time.time(), step=start + 1, session_log=restart))

    def write(self, step: int, scalars: dict[str, float]) -> None:
        with (self.local / workdir.METRICS).open("a") as file:
            file.write(json.dumps({"step": step, "loss": scalars["loss"], **scalars}) + "\n")
        summary = Summary(value=[Summary.Value(tag=name, simple_value=value) for name, value in scalars.items()])
        self.events.write_event(Event(wall_time=time.time(), step=step, summary=summary))
        self.events.flush()

    def publish(self) -> None:
        if self.staging:
            workdir.upload(self.local, self.folder)

    def close(self) -> None:
        self.events.close()
        self.publish()
        if self.staging:
            self.staging.cleanup()
