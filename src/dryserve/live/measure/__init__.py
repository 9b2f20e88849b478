"""Sends a workload to a real server, and times its answers. Start with `measure`."""
