"""Feature extractors, and the layers that they share."""
