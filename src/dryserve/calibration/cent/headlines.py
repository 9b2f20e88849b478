"""CENT over A100s in the paper's six headlines, beside the ratios that it published."""

from statistics import geometric_mean
from typing import Any

import msgspec
from msgspec import Struct

from dryserve.calibration.cent.on_cent import cent_figures
from dryserve.calibration.cent.on_gpus import gpu_figures
from dryserve.calibration.cent.paper import Figures, Paper, paper
from dryserve.catalog.pim_design import design_of
from dryserve.catalog.pims import pims
from dryserve.hardware.pim.cost import system_usd

QUIRKS, PHYSICAL, MEASURED = "quirks", "physical", "measured"
# The paper's cards are held to 300 W, as the first is. The second has NVLink between all four.
SIMULATED_GPUS = ("A100-PCIe-80GB", "A100-SXM-80GB")


class Headline(Struct, frozen=True):
    published: float
    ratios: dict[str, dict[str, float]]  # By the way that CENT is counted, then by the GPUs.


class Headlines(Struct, frozen=True, kw_only=True):
    headlines: dict[str, Headline]
    # What they come from, by the hardware.
    models: list[str]
    figures: dict[str, Figures]
    usd_per_hour: dict[str, float]  # Of owning the last setup.

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = msgspec.to_builtins(self)
        return data


def headlines() -> Headlines:
    given = paper()
    pim = next(one for one in pims() if one.name == "CENT")
    cents = {way: cent_figures(given, pim, way == QUIRKS) for way in (QUIRKS, PHYSICAL)}
    gpus = {MEASURED: given.measured} | {name: gpu_figures(given, name) for name in SIMULATED_GPUS}

    design, last = design_of(pim), given.setups[-1]
    purchase_usd = dict.fromkeys(cents, system_usd(design, last.devices))
    purchase_usd |= dict.fromkeys(gpus, design.cost.host_usd + last.gpus * given.gpu_usd)
    usd = {
        name: purchase_usd[name] / given.lifetime_hours + own.watts[-1] / 1000 * given.usd_per_kwh
        for name, own in (cents | gpus).items()
    }
    ratios = {
        way: {name: _ratios(given, cent, gpu, usd[name] / usd[way]) for name, gpu in gpus.items()}
        for way, cent in cents.items()
    }
    return Headlines(
        headlines={
            key: Headline(
                published, {way: {name: ratios[way][name][key] for name in gpus} for way in cents}
            )
            for key, published in given.published.items()
        },
        models=[setup.model for setup in given.setups],
        figures=cents | gpus,
        usd_per_hour=usd,
    )


def _ratios(given: Paper, cent: Figures, gpu: Figures, gpus_dearer: float) -> dict[str, float]:
    """The paper prices a smaller setup as its share of the last, with the host and the switch."""

    def mean_ratio(above: list[float], below: list[float]) -> float:
        return geometric_mean(a / b for a, b in zip(above, below, strict=True))

    last = given.setups[-1]
    shares = mean_ratio(
        [setup.gpus / last.gpus for setup in given.setups],
        [setup.devices / last.devices for setup in given.setups],
    )
    throughput = mean_ratio(cent.tokens_per_s, gpu.tokens_per_s)
    return {
        "throughput": throughput,
        "latency": mean_ratio(gpu.latency_s, cent.latency_s),
        "tokens_per_joule": mean_ratio(cent.tokens_per_joule, gpu.tokens_per_joule),
        "tokens_per_dollar": throughput * gpus_dearer * shares,
        "long_context": cent.long_decode_tokens_per_s / gpu.long_decode_tokens_per_s,
        "prefill": cent.prefill_s / gpu.prefill_s,
    }
