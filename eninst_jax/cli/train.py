"""`eninst train` and `python -m launch.train`."""

import argparse
import logging

from eninst_jax.cli.cluster import add_cluster_flags, joined
from eninst_jax.cli.process import Parser, prepare_process, reporting
from eninst_jax.errors import UserError


def run(argv: list[str]) -> None:
    with reporting("interrupted. The same command goes on from the last checkpoint."):
        flags, overrides = _parser().parse_known_args(argv)
        prepare_process()
        _train(flags, overrides)


def _parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="eninst train",
        description="Trains a config. Run the same command again to resume.",
        epilog="Change any setting with --config.KEY=VALUE, as in --config.training.steps=100.",
        allow_abbrev=False,
    )
    parser.add_argument("--config", required=True, metavar="NAME[:ARGUMENT]", help="a file, or a shipped config's name")
    parser.add_argument("--workdir", metavar="DIR", help="for logs, checkpoints and the model; a folder or gs://...")
    parser.add_argument("--show", action="store_true", help="print every setting and stop")
    add_cluster_flags(parser)
    return parser


def _train(flags: argparse.Namespace, overrides: list[str]) -> None:
    from eninst_jax.training.config import as_config, load_recipe

    recipe = load_recipe(flags.config, overrides)
    if flags.show:
        print(as_config(recipe).to_json(indent=2))
        return
    if not flags.workdir:
        raise UserError("give --workdir DIR, a folder for the run's logs, checkpoints and model.")
    from eninst_jax.training.loop import train_recipe

    # Orbax logs a page of tracebacks for each error that it also raises.
    logging.getLogger("absl").setLevel(logging.CRITICAL)
    with joined(flags, saves_on_sigterm=True):
        train_recipe(recipe, flags.workdir)
