"""python -m launch.evaluate --data DATA [--model MODEL] [--folds pascal] [--shots 1 5]"""

import sys

from eninst_jax.cli.episodes import run

if __name__ == "__main__":
    run(sys.argv[1:])
