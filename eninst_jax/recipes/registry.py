"""The recipes that a config may name. Each is imported only when it is used."""

RECIPES = {
    "compact-instance-base": "eninst_jax.recipes.compact_base:CompactBase",
}
