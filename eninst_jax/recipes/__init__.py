"""Training runs: each recipe joins data, a network and a loss into a job for the train loop."""
