"""llm-d's own EndpointPickerConfig, as the keys of a scenario's `gateway`."""
