"""ENInst: instance masks from a few boxes."""
