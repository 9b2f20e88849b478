"""Searches over many runs: capacity, plans, sweeps and tuning."""
