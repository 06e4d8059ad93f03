"""`eninst train` and `python -m launch.train`."""

import argparse
import sys

from eninst_jax.errors import UserError


def run(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="eninst train", allow_abbrev=False)
    parser.add_argument("--config", required=True)
    parser.add_argument("--workdir", required=True)
    arguments, overrides = parser.parse_known_args(argv)
    from eninst_jax.training.config import load_recipe
    from eninst_jax.training.loop import train

    try:
        recipe = load_recipe(arguments.config, overrides)
        train(recipe.job(), recipe.training, arguments.workdir, recipe=recipe)
    except UserError as error:
        print(f"eninst: {error}", file=sys.stderr)
        sys.exit(2)
