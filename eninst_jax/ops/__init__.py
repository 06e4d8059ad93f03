"""Pure array functions: boxes, resizing, colour and suppression."""
