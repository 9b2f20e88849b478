"""Each engine's command line for one replica."""
