"""Policies. They are given what `view.py` holds, and can reach nothing else of the run."""
