"""Thin entry points: `python -m launch.train` and its siblings."""
