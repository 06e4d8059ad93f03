"""Objectness-aware few-shot semantic segmentation."""
