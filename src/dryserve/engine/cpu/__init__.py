"""The engines that run on CPUs, as they start."""
