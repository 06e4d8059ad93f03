import json
import subprocess
import sys

import pytest

from eninst_jax.cli.inspect import run
from tests.data.scenes import FORMATS, assert_refused, coco_record, photo, save, write_scene


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_gives_the_same_summary(tmp_path, capsys, kind):
    run(str(write_scene(kind, tmp_path / "set")), json_path=(summary := tmp_path / "new/summary.json"))
    assert json.loads(summary.read_text()) == {"images": 1, "instances": 2, "classes": {"kiwi": 1, "plum": 1}}
    printed = capsys.readouterr().out
    assert "images 1, instances 2, classes 2" in printed
    assert f"with a mask: {0 if kind == 'xml' else 2} of 2" in printed


def test_crowds_and_unused_classes_are_shown_but_not_counted(tmp_path, capsys):
    record = coco_record()
    record["annotations"][1]["iscrowd"] = 1
    save(tmp_path / "a.png", photo())
    run(str(save(tmp_path / "labels.json", record)), json_path=tmp_path / "summary.json")
    assert json.loads((tmp_path / "summary.json").read_text()) == {"images": 1, "instances": 1, "classes": {"kiwi": 1}}
    assert "Crowd regions, not counted: 1\nClasses without instances: plum" in capsys.readouterr().out


def test_missing_and_truncated_photos_are_named(tmp_path):
    data, image = str(write_scene("coco", tmp_path, "a.jpg")), tmp_path / "a.jpg"
    image.write_bytes(image.read_bytes()[:-100])
    assert_refused(lambda: run(data), image, "truncated")
    image.unlink()
    assert_refused(lambda: run(data), image, "no such image")


def test_the_summary_never_replaces_the_labels(tmp_path):
    labels = write_scene("coco", tmp_path)
    assert_refused(lambda: run(str(tmp_path), json_path=labels), "the input")
    assert json.loads(labels.read_text()) == coco_record()


def test_jax_is_not_imported(tmp_path):
    code = "import sys; from eninst_jax.cli.main import main; main(); assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, "inspect", write_scene("pairs", tmp_path)], check=True)
