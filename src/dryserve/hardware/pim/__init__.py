"""Processing-in-memory: a token's time and energy, from DRAM timings up."""
