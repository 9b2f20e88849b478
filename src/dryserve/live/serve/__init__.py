"""A stand-in for a real server: the simulated engine, on the wall clock, behind OpenAI's API."""
