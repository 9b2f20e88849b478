"""The headlines of CENT's paper, worked out again."""
