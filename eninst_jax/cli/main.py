"""The `eninst` command. A subcommand's module is imported only when it runs, so that --help is quick."""

import pkgutil
import sys

from eninst_jax.cli.arguments import parser
from eninst_jax.cli.cluster import joined
from eninst_jax.cli.process import prepare_process, reporting


def main(argv: list[str] | None = None) -> None:
    argv = sys.argv[1:] if argv is None else argv
    if argv[:1] == ["train"]:
        return pkgutil.resolve_name("eninst_jax.cli.train:run")(argv[1:])
    with reporting():
        flags = parser().parse_args(argv or ["--help"])
        prepare_process()
        with joined(flags):
            pkgutil.resolve_name(f"eninst_jax.cli.{vars(flags).pop('module')}:run")(**vars(flags))
