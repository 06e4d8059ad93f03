import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from eninst_jax.cli.main import main
from tests.tiny import plain_scenes

EXAMPLES = plain_scenes(2, 128)


def eninst(*arguments):
    try:
        main(list(map(str, arguments)))
    except SystemExit as stop:
        return stop.code
    return 0


@pytest.fixture
def photos(tmp_path):
    for example, name in zip(EXAMPLES, ("a/café 1.PNG", "b/café 1.PNG"), strict=True):
        (tmp_path / "photos" / name).parent.mkdir(parents=True)
        Image.fromarray(example.read_image()).save(tmp_path / "photos" / name)
    return tmp_path / "photos"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_predictions_load_in_pycocotools_and_score_as_their_own_truth(shapes_model_path, photos, tmp_path, capsys):
    out = photos / "out"
    for _ in range(2):  # The second run must not take the first one's overlays for photos.
        assert eninst("predict", shapes_model_path, photos, "--out", out, "--format", "yolo") == 0
    coco = COCO(out / "instances.json")
    assert [image["file_name"] for image in coco.dataset["images"]] == ["a/café 1.PNG", "b/café 1.PNG"]
    for example, objects in zip(EXAMPLES, coco.imgToAnns.values(), strict=True):
        assert sorted(found["category_id"] for found in objects) == sorted(example.labels + 1)
        union = np.any([coco.annToMask(found) for found in objects], 0)
        assert (union == (example.read_label_map() > 0)).mean() > 0.97
    assert len(list((out / "overlays").rglob("*.jpg"))) == 2 and (out / "yolo" / "data.yaml").exists()

    scores = tmp_path / "scores.json"
    assert eninst("evaluate", shapes_model_path, out / "instances.json", "--images", photos, "--json", scores) == 0
    assert json.loads(scores.read_text())["segm"]["AP"] == pytest.approx(100)
    assert "mask AP" in capsys.readouterr().out


def test_one_bad_image_loses_no_other_result(shapes_model_path, photos, tmp_path, capsys):
    (photos / "a" / "0.png").write_bytes((photos / "a" / "café 1.PNG").read_bytes()[:999])
    assert eninst("predict", shapes_model_path, photos, "--out", tmp_path / "out", "--no-overlays") == 2
    (line,) = (line for line in capsys.readouterr().err.splitlines() if line.startswith("eninst:"))
    assert "0.png" in line and "truncated" in line
    results = (tmp_path / "out" / "instances.json").read_text()
    assert len(json.loads(results)["images"]) == 2 and not (tmp_path / "out" / "overlays").exists()

    assert eninst("predict", shapes_model_path, photos / "a" / "0.png", "--out", tmp_path / "out") == 2
    assert (tmp_path / "out" / "instances.json").read_text() == results


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("predict MODEL PHOTOS --out PHOTOS", "did not write"),
        ("predict MODEL missing.jpg --out OUT", "no such image"),
        ("predict PHOTOS PHOTOS --out OUT", "not a model"),
        ("predict MODEL PHOTOS --out OUT --min-score 50", "from 0 to 1"),
        ("predict MODEL PHOTOS", "--out"),
        ("adapt shapes:4:64:0 --out PHOTOS", "did not write"),
        ("adapt shapes:4:64:0 --out OUT --shots 9", "too few instances"),
        ("adapt shapes:4:64:0 --out OUT --classes disc,zebra", "no class 'zebra'"),
        ("adapt missing\n.json --out OUT", "missing"),
        ("evaluate MODEL shapes:4:64:0 --json PHOTOS", "a folder"),
        ("export MODEL --out OUT --size 0 5", "--size"),
        ("import PHOTOS --out OUT", "photos"),
        ("segment", "invalid choice"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(shapes_model_path, photos, tmp_path, capsys, arguments, message):
    before, paths = sorted(tmp_path.rglob("*")), {"MODEL": shapes_model_path, "PHOTOS": photos, "OUT": tmp_path / "out"}
    assert eninst(*(paths.get(word, word) for word in arguments.split(" "))) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert sorted(tmp_path.rglob("*")) == before


def test_help_does_not_wait_for_jax():
    code = "import sys; sys.modules['jax'] = None; from eninst_jax.cli.main import main; main(['adapt', '--help'])"
    assert "--shots" in subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
