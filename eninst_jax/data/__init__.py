"""Readers, writers, shots, episodes and input pipelines."""
