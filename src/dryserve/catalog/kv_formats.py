"""The size of KV caches that are narrower than fp8, as vLLM packs them."""

import math

# The bits of a key and of a value.
_TURBOQUANT = {
    "turboquant_k8v4": (8, 4),
    "turboquant_4bit_nc": (4, 4),
    "turboquant_k3v4_nc": (3, 4),
    "turboquant_3bit_nc": (3, 3),
}
COMPRESSED = ("nvfp4", "int4_per_token_head", *_TURBOQUANT)
_WIDE_LAYERS = 4  # TurboQuant leaves the first two and the last two in 16 bits.


def compressed_head_bytes(kv_dtype: str, head_dim: int, layers: int, is_hybrid: bool) -> float:
    """Of one token's key and value in one head, as a mean over the attention layers."""
    if kv_dtype == "nvfp4":  # An fp8 scale for each 16 values.
        return 2 * (head_dim // 2 + head_dim // 16)
    if kv_dtype == "int4_per_token_head":  # A 32-bit scale for the key, and one for the value.
        return 2 * (head_dim // 2 + 4)
    key_bits, value_bits = _TURBOQUANT[kv_dtype]
    key = math.ceil(head_dim * key_bits / 8) + (2 if key_bits < 8 else 0)  # With its norm.
    value = math.ceil(head_dim * value_bits / 8) + 4  # With a scale and a zero point.
    packed = key + value + (key + value) % 2
    wide = 0 if is_hybrid else min(_WIDE_LAYERS, layers // 2 * 2)
    return (wide * 4 * head_dim + (layers - wide) * packed) / layers
