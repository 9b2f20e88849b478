"""Measured runs on CPUs: the fit to them, and the errors that remain."""
