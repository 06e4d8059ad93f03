"""The architectures that a saved model may name. A model's file chooses among these and can name no other code."""

ARCHITECTURES = {
    "compact-instance": "eninst_jax.instance.compact.architecture:CompactInstance",
}
