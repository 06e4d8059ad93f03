"""CondInst, the network that ENInst was published on."""
