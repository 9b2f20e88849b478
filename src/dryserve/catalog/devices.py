"""GPUs, as their datasheets describe them, and the MIG slices that some divide into."""

import re
from functools import cache
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from dryserve.catalog.tables import read_rows
from dryserve.errors import InputError, about_quotes, did_you_mean, quoted

# What NVIDIA's MIG User Guide divides a card into.
_COMPUTE_SLICES = 7
_MEMORY_SLICES = 8
_PEAKS = ("fp16_tflops", "bf16_tflops", "fp8_tflops", "int8_tops", "fp4_tflops")


class Gpu(Struct, frozen=True, kw_only=True):
    name: str
    # "blackwell" is the data-centre parts; vLLM treats the RTX ones as it does older cards.
    family: Literal["turing", "ampere", "ada", "hopper", "blackwell", "blackwell-rtx", "cdna"]
    # Dense tensor peaks. None where the GPU cannot compute in that format.
    fp16_tflops: float
    bf16_tflops: float | None = None
    fp8_tflops: float | None = None
    int8_tops: float | None = None
    fp4_tflops: float | None = None
    memory_mib: int  # As the driver reports it.
    memory_gb_per_s: float
    link: Literal["nvlink", "xgmi", "pcie"]
    link_gb_per_s: float  # One direction. For xgmi, to each peer.
    tdp_watts: float = 0.0
    idle_watts: float | None = None
    idle_asleep: bool = False  # That figure is for a sleeping card, and understates a server's.
    timed_like: str | None = None  # A GPU with a like chip, whose kernel timings stand in.
    source: str
    desktop: bool = False  # A GeForce or workstation card, which `plan` takes only if asked.
    card: str | None = None  # The GPU that it is a MIG slice of.
    share: float = 1.0  # Of that card's price and power.


class MigProfile(Struct, frozen=True, kw_only=True):
    """As `nvidia-smi mig -lgip` lists it."""

    cards: str
    profile: str
    compute_slices: int
    memory_slices: int
    sms: int
    card_sms: int
    memory_mib: int
    source: str


@cache
def gpus() -> tuple[Gpu, ...]:
    return read_rows("gpus.csv", Gpu)


@cache
def mig_slices() -> tuple[Gpu, ...]:
    profiles = read_rows("mig.csv", MigProfile)
    return tuple(_slice(gpu, p) for gpu in gpus() for p in profiles if gpu.name in p.cards.split())


def find_gpu(name: str, place: str = "deployment.device") -> Gpu:
    if "/" in name:
        return _find_slice(name, place)
    for gpu in gpus():
        if gpu.name.lower() == name.lower():
            return gpu
    raise no_such_device(name, [gpu.name for gpu in gpus()], place)


def no_such_device(name: str, names: list[str], place: str) -> InputError:
    """By spelling alone, the nearest to "H100 80GB" would be an A100."""

    def words(text: str) -> set[str]:
        return set(re.findall(r"[a-z0-9]+", text.lower()))

    given = words(name)
    chips = {word for word in given if not word.isalpha() and not word.endswith("gb")}
    shared = {each: len(given & words(each)) for each in names if chips & words(each)}
    best = [each for each, count in shared.items() if count == max(shared.values())]
    hint = about_quotes(name) or (f" Did you mean {' or '.join(best)}?" if best else "")
    hint = hint or did_you_mean(name, names) or " See `dryserve list devices`."
    return InputError(f"{place}: there is no {quoted(name)} in the catalogue.{hint}")


def _find_slice(name: str, place: str) -> Gpu:
    card_name, _, profile = name.partition("/")
    card = find_gpu(card_name, place).name
    own = {gpu.name.partition("/")[2]: gpu for gpu in mig_slices() if gpu.card == card}
    if not own:
        cards = ", ".join(dict.fromkeys(str(gpu.card) for gpu in mig_slices()))
        raise InputError(f"{place}: the catalogue has no MIG slices of {card}, only of {cards}.")
    if profile.lower() not in own:
        raise InputError(
            f"{place}: {card} has no MIG profile {quoted(profile)}. It has {', '.join(own)}."
        )
    return own[profile.lower()]


def _slice(card: Gpu, mig: MigProfile) -> Gpu:
    """Its share is that of whichever it takes more of, since no other slice can use the rest."""
    share = max(mig.compute_slices / _COMPUTE_SLICES, mig.memory_slices / _MEMORY_SLICES)
    peaks = {key: getattr(card, key) for key in _PEAKS}
    return replace(
        card,
        name=f"{card.name}/{mig.profile}",
        memory_mib=mig.memory_mib,
        memory_gb_per_s=card.memory_gb_per_s * mig.memory_slices / _MEMORY_SLICES,
        tdp_watts=card.tdp_watts * share,
        idle_watts=card.idle_watts and card.idle_watts * share,
        timed_like=card.name,
        source=mig.source,
        card=card.name,
        share=share,
        **{key: peak and peak * mig.sms / mig.card_sms for key, peak in peaks.items()},
    )
