"""The pages that `--html` writes. Start with `pages.py`."""
