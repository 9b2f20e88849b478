"""Many replicas behind a gateway. Start with `Cluster.step`, then `Gateway`."""
