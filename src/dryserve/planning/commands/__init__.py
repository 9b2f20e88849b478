"""The real commands that start a deployment, and that send it the planned traffic."""
