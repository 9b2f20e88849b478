"""A model on one or more GPUs of a node."""
