"""python -m launch.train --config configs/NAME.py --workdir DIR [--config.KEY=VALUE ...]"""

import sys

from eninst_jax.cli.train import run

if __name__ == "__main__":
    run(sys.argv[1:])
