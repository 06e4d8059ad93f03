"""Times a training run's way to its first step on a made-up file of COCO's size, and its memory. For Linux.

python -m benchmarks.coco_startup FOLDER instance|semantic [WORKERS]

The file is made in FOLDER once. The network is a smoke config's, so the figures are those of the data.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from eninst_jax.data.splits import COCO_CLASSES

IMAGES, INSTANCES, HEIGHT, WIDTH = 118_000, 860_000, 480, 640
_OUTLINES, _POINTS = 1000, 30


def make_data(path: Path) -> None:
    rng, folder = np.random.default_rng(0), path.parent / "images"
    folder.mkdir(parents=True)
    Image.fromarray(rng.integers(256, size=(HEIGHT, WIDTH, 3), dtype=np.uint8)).save(path.parent / "photo.jpg")
    images = [{"id": n, "file_name": f"{n}.jpg", "height": HEIGHT, "width": WIDTH} for n in range(IMAGES)]
    for image in images:
        (folder / str(image["file_name"])).symlink_to("../photo.jpg")
    categories = [{"id": n, "name": name} for n, name in enumerate(COCO_CLASSES)]
    outlines = [_outline(rng) for _ in range(_OUTLINES)]
    draws = rng.integers([IMAGES, len(categories), _OUTLINES], size=(INSTANCES, 3)).tolist()
    annotations = ",".join(
        f'{{"id":{n},"image_id":{image},"category_id":{category},{outlines[outline]}}}'
        for n, (image, category, outline) in enumerate(draws, 1)
    )
    path.write_text(
        f'{{"images":{json.dumps(images)},"categories":{json.dumps(categories)},"annotations":[{annotations}]}}'
    )


def _outline(rng: np.random.Generator) -> str:
    radius, angles = np.exp(rng.uniform(np.log(5), np.log(200))), np.linspace(0, 2 * np.pi, _POINTS, endpoint=False)
    centre = rng.uniform(radius, [WIDTH - radius, HEIGHT - radius])
    points = (centre + radius * np.stack([np.cos(angles), np.sin(angles)], 1)).round(2)
    box = [*points.min(0).tolist(), *np.ptp(points, axis=0).round(2).tolist()]
    return f'"iscrowd":0,"bbox":{box},"segmentation":[{points.ravel().tolist()}]'


def measure(data: Path, task: str, workers: int) -> str:
    source = f"--config.data={data}" if task == "instance" else f"--config.data.sources={(str(data),)!r}"
    settings = [source, f"--config.training.workers={workers}", "--config.training.log_every=1"]
    with tempfile.TemporaryDirectory() as workdir:
        command = [sys.executable, "-m", "launch.train", f"--config=smoke_{task}", f"--workdir={workdir}", *settings]
        began, peak, metrics = time.monotonic(), 0, Path(workdir, "metrics.jsonl")
        with subprocess.Popen(command) as run:
            while not (metrics.exists() and metrics.stat().st_size):
                if run.poll() is not None:
                    sys.exit(run.returncode)
                time.sleep(1)
                with contextlib.suppress(psutil.NoSuchProcess):
                    family = [psutil.Process(run.pid), *psutil.Process(run.pid).children(recursive=True)]
                    # The proportional size counts a page that processes share once.
                    peak = max(peak, sum(process.memory_full_info().pss for process in family))
                    cpu = sum(sum(process.cpu_times()[:2]) for process in family)
            wall = time.monotonic() - began
            run.terminate()
    return f"{task}, {workers} workers: first step after {wall:.0f} s ({cpu:.0f} s of CPU), peak {peak / 1e9:.1f} GB"


if __name__ == "__main__":
    labels = Path(sys.argv[1], "labels.json").resolve()
    if not labels.exists():
        make_data(labels)
    print(measure(labels, sys.argv[2], int(sys.argv[3]) if sys.argv[3:] else 0))
