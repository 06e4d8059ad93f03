"""Few-shot instance and semantic segmentation in JAX."""
