"""Fits a few factors to the runs of a user's own server."""
