"""The recipes that a config may name. Each is imported only when it is used."""

RECIPES = {
    "condinst-base": "eninst_jax.recipes.condinst_base:CondInstBase",
    "condinst-finetune": "eninst_jax.recipes.condinst_finetune:CondInstFinetune",
    "compact-instance-base": "eninst_jax.recipes.compact_base:CompactBase",
    "compact-semantic-base": "eninst_jax.recipes.semantic_compact:CompactSemanticBase",
    "paper-semantic-base": "eninst_jax.recipes.semantic_paper:PaperSemanticBase",
}
