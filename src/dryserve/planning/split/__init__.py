"""Plans with a prefill pool and a decode pool."""
