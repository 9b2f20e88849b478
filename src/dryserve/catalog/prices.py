"""What GPUs cost to rent."""

from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from dryserve.catalog.any_device import find_device
from dryserve.catalog.devices import Gpu, find_gpu
from dryserve.catalog.rental import OWN as OWN, Rental
from dryserve.catalog.tables import read_rows
from dryserve.errors import InputError, did_you_mean, quoted
from dryserve.scenario.keys import checked_value
from dryserve.scenario.schema import NotNegative, Prices


class Price(Struct, frozen=True, kw_only=True):
    """A whole instance."""

    provider: str
    region: str = ""
    instance: str
    device: str
    gpus: int
    usd_per_hour: float
    spot_usd_per_hour: float | None = None
    date: str = "undated"
    source: str

    @property
    def usd_per_gpu_hour(self) -> float:
        return self.usd_per_hour / self.gpus


@cache
def prices() -> tuple[Price, ...]:
    return read_rows("prices.csv", Price)


def lowest_price(device: str, provider: str | None = None, spot: bool = False) -> Price | None:
    """With `spot`, its `usd_per_hour` is the spot price."""
    if "/" in device:
        gpu = find_gpu(device)
        return _share_of(lowest_price(gpu.card or device, provider, spot), gpu)
    offers = [p for p in prices() if p.device == device and provider in (None, p.provider)]
    if spot:
        offers = [replace(p, usd_per_hour=usd) for p in offers if (usd := p.spot_usd_per_hour)]
    return min(offers, key=lambda price: price.usd_per_gpu_hour, default=None)


def price_of(device: str, keys: Prices, spot: bool = False) -> Price | None:
    """The scenario's own price if it has one, or else the lowest of its provider, or of all."""
    provider = keys.provider and keys.provider.lower()
    providers = sorted({price.provider for price in prices()})
    if provider and provider not in providers:
        hint = did_you_mean(provider, providers) or f" There are {', '.join(providers)}."
        raise InputError(f"prices.provider: no prices are listed for {quoted(provider)}.{hint}")
    own: dict[str, float] = {}
    for name, value in keys.usd_per_gpu_hour.items():
        gpu = find_device(name, "prices.usd_per_gpu_hour")
        if not isinstance(gpu, Gpu):
            raise InputError(
                f"prices.usd_per_gpu_hour: {gpu.name} is not a GPU. Price a replica of it with "
                "deployment.usd_per_hour."
            )
        if gpu.name in own:
            raise InputError(f"prices.usd_per_gpu_hour: {gpu.name} is priced twice.")
        if value is not None:
            own[gpu.name] = checked_value(value, NotNegative, f"prices.usd_per_gpu_hour.{name}")
    if device in own:
        return _own(device, own[device])
    if (card := device.partition("/")[0]) in own:
        return _share_of(_own(card, own[card]), find_gpu(device))
    return lowest_price(device, provider, spot)


def gpu_rental(device: str, gpus: int, keys: Prices, spot: bool) -> Rental | None:
    price = price_of(device, keys, spot)
    if price is None:
        return None
    usd_per_hour = price.usd_per_gpu_hour * gpus
    if price.provider == OWN:
        note = f"prices.usd_per_gpu_hour is taken as the spot price of {device}." * spot
        return Rental(usd_per_hour=usd_per_hour, provider=OWN, note=note)
    card, is_slice, _ = device.partition("/")
    what = f"an hour is {find_gpu(device).share:.1%} of" if is_slice else "a GPU-hour is"
    note = (
        f"${price.usd_per_gpu_hour:.2f} {what} the lowest {'spot' if spot else 'on-demand'} price "
        f"listed for {card}{' by that provider' * bool(keys.provider)} ({price.provider}, "
        f"{price.date})."
    )
    return Rental(usd_per_hour=usd_per_hour, provider=price.provider, date=price.date, note=note)


def _own(device: str, usd_per_hour: float) -> Price:
    return Price(
        provider=OWN, instance="", device=device, gpus=1, usd_per_hour=usd_per_hour, source=OWN
    )


def _share_of(card: Price | None, piece: Gpu) -> Price | None:
    if card is None:
        return None
    usd_per_hour = card.usd_per_gpu_hour * piece.share
    return replace(
        card, device=piece.name, gpus=1, usd_per_hour=usd_per_hour, spot_usd_per_hour=None
    )
