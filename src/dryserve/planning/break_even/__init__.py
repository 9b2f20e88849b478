"""Cost against load for each device, and where the cheapest changes. Start with `study`."""
