"""The one train loop, with its optimizers, sharding and checkpoints."""
