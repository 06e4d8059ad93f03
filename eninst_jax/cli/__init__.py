"""The `eninst` command."""
