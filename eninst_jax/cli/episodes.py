"""`python -m launch.evaluate`: a semantic base model's scores on the folds of PASCAL-5i or COCO-20i."""

import argparse
import json
from pathlib import Path
from typing import Any

from eninst_jax.cli.cluster import add_cluster_flags, joined
from eninst_jax.cli.process import Parser, prepare_process, reporting, say
from eninst_jax.data.output_folder import check_file, writing


def run(argv: list[str]) -> None:
    with reporting():
        flags = _parser().parse_args(argv)
        prepare_process()
        with joined(flags):
            _evaluate(flags)


def _parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="python -m launch.evaluate",
        description="Scores a semantic base model on few-shot episodes of classes that it never trained on.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--model", default="compact-semantic", help="a model or a run; {fold} stands for each fold (%(default)s)")
    add("--data", required=True, nargs="+", help="the test images; several data sets are joined")
    add("--exclude", nargs="+", default=[], metavar="DATA", help="leave out the images that these list")
    add("--images", default="", metavar="DIR", help="the images' folder, where it is not the usual one")
    add("--folds", nargs="+", default=["pascal"], metavar="FOLD", help="pascal (default), coco, pascal-0, coco-3, ...")
    add("--shots", nargs="+", type=int, default=[1, 5], metavar="K", help="supports in an episode (1 5)")
    add("--protocol", choices=("pfenet", "denet"), default="pfenet", help="how to draw and score (%(default)s)")
    add("--episodes", type=int, metavar="N", help="for each fold (1000; 20000 on COCO under PFENet's protocol)")
    add("--seed", type=int, default=0, metavar="S", help="of the episodes (%(default)s)")
    add("--json", type=Path, metavar="FILE", help="also write every score, by fold and class")
    add_cluster_flags(parser)
    return parser


def _evaluate(flags: argparse.Namespace) -> None:
    from eninst_jax.data.episodes import FOLDS, read_union
    from eninst_jax.evaluation.folds import score_folds
    from eninst_jax.parallel import is_leader

    for source in [*flags.data, *flags.exclude] if flags.json else ():
        check_file(flags.json, source=source)
    folds = [fold for name in flags.folds for fold in [f for f in FOLDS if f.startswith(f"{name}-")] or [name]]
    dataset = read_union(flags.data, images=flags.images, excluded=flags.exclude)
    settings = {"protocol": flags.protocol, "seed": flags.seed}
    scores = score_folds(flags.model, dataset, folds, shots=flags.shots, episodes=flags.episodes, **settings)
    if not is_leader():
        return
    print(_table(scores))
    for setting, means in scores.items():
        for fold, result in means["folds"].items():
            if 0 < len(result.get("per_class", ())) < len(FOLDS[fold]):
                say(f"{fold}, {setting}: only {len(result['per_class'])} of {len(FOLDS[fold])} classes had episodes.")
    if flags.json:
        with writing(flags.json):
            flags.json.write_text(json.dumps(settings | scores, indent=2) + "\n")


def _table(scores: dict[str, dict[str, Any]]) -> str:
    rows = [["", *next(iter(scores.values()))["folds"], "mean"]]
    for setting, means in scores.items():
        for key in (key for key in means if key != "folds"):
            values = [column[key] for column in (*means["folds"].values(), means)]
            rows.append([f"{setting} {key}", *("-" if value is None else f"{value:.1f}" for value in values)])
    return "\n".join(f"{name:20}" + "".join(f"{cell:>10}" for cell in cells) for name, *cells in rows)
