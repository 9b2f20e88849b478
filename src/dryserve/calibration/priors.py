"""Each fitted constant: what it means, and where it starts from before any run is seen."""

from msgspec import Struct


class Prior(Struct, frozen=True):
    guess: float
    spread: float  # The standard deviation of its logarithm.
    meaning: str


_SHARED = {
    "gemm_flops": Prior(1, 0.2, "On the timed FLOPs of 16-bit GEMMs, under sustained load"),
    "narrow_gemm_flops": Prior(1, 0.2, "On those of 8-bit and 4-bit GEMMs, up to the 16-bit share"),
    "latent_attention_flops": Prior(0.5, 0.3, "The share of peak FLOPs in a latent decode"),
    "softmax_dims": Prior(48, 0.7, "A softmax costs as much as this many dimensions of a head"),
    "elementwise_passes": Prior(1, 0.4, "On the bytes that norms and activations must move"),
    "kernels_per_block": Prior(3, 0.5, "Small kernels beside each attention or MLP"),
    "drift_us": Prior(1, 1, "The spread of the times at which GPUs reach an all-reduce"),
    "sorting_bytes_per_logit": Prior(60, 1, "Moved by a sampler that sorts for top-p"),
    "host_step_us": Prior(1000, 0.5, "The host's work for each step"),
    "host_us_per_sequence": Prior(20, 0.5, "And for each sequence in it"),
}
_ENGINE = {
    "layer_launch_us": Prior(700, 0.5, "Launching a layer outside any graph"),
    "expert_launch_us": Prior(400, 0.7, "And its experts"),
    "hand_over_us": Prior(5000, 0.5, "Between the client and the scheduler, both ways"),
}
_UNTIMED = {
    "fixed_time": Prior(1, 0.7, "On the other GPUs' median fixed times"),
    "flops": Prior(1, 0.4, "On their median share of peak FLOPs"),
    "bandwidth": Prior(1, 0.3, "On their median share of peak bandwidth"),
}
_POWER = {
    "waiting": Prior(0.3, 0.7, "Of the range from idle to TDP: in small kernels and all-reduces"),
    "busy": Prior(0.4, 0.7, "In all other kernels"),
    "at_peak_flops": Prior(0.5, 0.7, "Drawn as well while the tensor cores work"),
    "at_peak_bandwidth": Prior(0.3, 0.7, "And while memory is read"),
}
_SECTIONS = {
    "shared": _SHARED,
    **{f"engines.{engine}": _ENGINE for engine in ("vllm", "sglang", "trtllm")},
    "untimed.cdna": _UNTIMED,
    **{f"power.{family}": _POWER for family in ("hopper", "blackwell")},
}

# By their dotted place in fitted.toml.
PRIORS = {
    f"{section}.{name}": prior
    for section, priors in _SECTIONS.items()
    for name, prior in priors.items()
}
