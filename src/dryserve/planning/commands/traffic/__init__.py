"""The flags of `vllm bench serve` for one stream."""
