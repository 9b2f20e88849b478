"""Which kernels a GPU runs for a model's number format."""

from msgspec import Struct

from dryserve.catalog.devices import Gpu
from dryserve.catalog.model import Model

WIDE = "16-bit"
UNPACKED = "unpacked"  # Narrow in memory, and widened to 16 bits before it is multiplied.


class Arithmetic(Struct, frozen=True):
    kernel: str
    peak_tflops: float


def arithmetic(model: Model, gpu: Gpu) -> Arithmetic:
    dtype = model.weight_dtype
    if dtype in ("bf16", "fp16"):
        return Arithmetic(WIDE, gpu.fp16_tflops)
    is_amd = gpu.family == "cdna"
    native = {
        "fp8": ("8-bit", gpu.fp8_tflops),
        "int8": ("8-bit", gpu.int8_tops),
        "nvfp4": ("4-bit", None if is_amd else gpu.fp4_tflops),
        # Its activations are 8-bit, which sets the rate. The RTX parts have no such kernel.
        "mxfp4": ("4-bit", gpu.fp4_tflops and gpu.family != "blackwell-rtx" and gpu.fp8_tflops),
    }
    kernel, peak_tflops = native.get(dtype, (UNPACKED, None))
    if not peak_tflops or (model.weight_only and dtype != "mxfp4"):
        return Arithmetic(UNPACKED, gpu.fp16_tflops)
    return Arithmetic(kernel, peak_tflops)
