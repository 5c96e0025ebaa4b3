"""The GlamTry paper's networks, their training pairs and their training."""
