"""Saved models, and other projects' checkpoints."""
