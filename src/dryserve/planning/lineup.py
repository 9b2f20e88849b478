"""The devices that `plan` tries, and the keys that hold for only one of them."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from dryserve.catalog.any_device import Device, devices, find_device
from dryserve.catalog.cpus import Cpu, all_instances, instances
from dryserve.catalog.devices import Gpu
from dryserve.catalog.model import GGUF_FORMATS
from dryserve.catalog.pims import Pim
from dryserve.catalog.prices import gpu_rental, price_of
from dryserve.cluster.host_bill import HostBill
from dryserve.engine.cpu.server import CPU_ENGINES
from dryserve.engine.host_setup import HOST_FLAGS
from dryserve.errors import InputError, did_you_mean, quoted
from dryserve.planning.remedies import HOST
from dryserve.planning.trial import Keys
from dryserve.scenario.buying_rules import stated_buy
from dryserve.scenario.load import written
from dryserve.scenario.schema import Deployment, Engine, Prices, Scenario

ANY_DEVICE = "any"
_GPU_ENGINES = ("vllm", "sglang", "trtllm")
_KIND_NAMES = {"cpu": "CPU", "pim": "processing-in-memory device", "host": "GPU"}
# The keys that only a GPU takes, as they are when unset.
_FOR_GPUS: Keys = {HOST: {}} | {f"deployment.engine.{k}": getattr(Engine(), k) for k in HOST_FLAGS}


class Entry(Struct, frozen=True):
    keys: Keys = {}  # Those of the scenario that are about this device or its kind.
    engines: list[str | None] = []  # None leaves the scenario's.
    gpus_priced: int = 1  # How many the price and the `owned` among those keys are for.
    vary: dict[str, list[Any]] = {}  # The keys of `search.vary` that are about its kind.


class Lineup:
    def __init__(self, scenario: Scenario, names_engine: bool) -> None:
        ((_, self._pool),) = scenario.pools()
        self._search, self._names_engine = scenario.search, names_engine
        pool = self._pool
        self.notes: list[str] = []
        found = (find_device(name, "search.devices") for name in self._search.devices or ())
        self._named = list(dict.fromkeys(found))
        self._given = None if pool.device == ANY_DEVICE else find_device(pool.device)
        _check_instance(pool)
        price_of(ANY_DEVICE, scenario.prices)  # So that a mistake there is told with no GPU too.
        self._priced_by_pool = self._whose_price()
        self.prices = self._with_price_of_gpu(scenario.prices)
        self.entries = {device.name: self._entry(device) for device in self._devices()}
        self._check_all_used()
        self._check_host_used()
        self._note_unused_lists()

    def shared_keys(self) -> Deployment:
        """The scenario's pool, less what is searched and what the entries hold."""
        buy = None if self._pool.buy == "owned" else self._pool.buy
        unset: dict[str, Any] = dict.fromkeys(("replicas", "usd_per_hour", "cpu", "pim", "owned"))
        first = next(iter(self.entries))
        return replace(self._pool, device=first, tp=1, pp=1, ep=1, dp=1, buy=buy, **unset)

    def _whose_price(self) -> Device | None:
        """The device that the pool's own price is for, if it has one."""
        pool = self._pool
        if pool.usd_per_hour is None and not (pool.owned and pool.owned.purchase_usd is not None):
            return None
        if self._given or len(self._named) == 1:
            return self._given or self._named[0]
        if pool.usd_per_hour is None:
            raise InputError(
                "deployment.owned.purchase_usd is the price of no device in particular. Set "
                "deployment.device."
            )
        raise InputError(
            "deployment.usd_per_hour is the price of no device in particular. Set "
            "prices.usd_per_gpu_hour, as in {H100-SXM: 2.5}."
        )

    def _with_price_of_gpu(self, prices: Prices) -> Prices:
        """A replica's price cannot stand while its size is searched: it becomes one for a GPU."""
        pool, device = self._pool, self._priced_by_pool
        if pool.usd_per_hour is None or not isinstance(device, Gpu):
            return prices
        if device.name.lower() in map(str.lower, prices.usd_per_gpu_hour):
            raise InputError(
                "deployment.usd_per_hour and prices.usd_per_gpu_hour conflict: each prices "
                f"{device.name}."
            )
        covered = _covered_by_own_price(pool)
        if covered > pool.usd_per_hour:
            raise InputError(
                f"deployment.usd_per_hour is less than the ${covered:g} that its host's cores and "
                f"DPU usually cost. Price those in {HOST}, or set prices.usd_per_gpu_hour."
            )
        each = (pool.usd_per_hour - covered) / _gpus(pool)
        less = f", less ${covered:g} for its host's cores or DPU," * bool(covered)
        self.notes.append(
            f"deployment.usd_per_hour{less} makes ${each:g} a GPU-hour the price of {device.name}."
        )
        return replace(prices, usd_per_gpu_hour=prices.usd_per_gpu_hour | {device.name: each})

    def _devices(self) -> list[Device]:
        """By default data-centre GPUs and cloud CPUs, and any that the scenario names or prices."""
        for device in self._named:
            self._check_named(device)
        if self._named:
            return self._named
        asked = [
            find_device(name, "prices.usd_per_gpu_hour") for name in self.prices.usd_per_gpu_hour
        ]
        asked += filter(None, [self._given])
        asks_pim = self._pool.pim or self._varied("pim")
        asked += [device for device in devices() if isinstance(device, Pim) and asks_pim]
        usual = [device for device in devices() if device in asked or self._is_usual(device)]
        found = [d for d in dict.fromkeys(usual + asked) if self._engines(d) and self._is_priced(d)]
        if not found:
            raise InputError(
                f"plan has no device to try: none that runs that engine and format has a "
                f"{self._kind_of_price()}. Set prices, or deployment.usd_per_hour."
            )
        return found

    def _is_usual(self, device: Device) -> bool:
        if isinstance(device, Cpu):  # An instance is made of one of them.
            fixed = self._pool.cpu and self._pool.cpu.instance
            return not fixed or any(one.name == fixed.lower() for one in instances(device.name))
        return isinstance(device, Gpu) and not device.desktop

    def _varied(self, kind: str) -> dict[str, list[Any]]:
        return {key: values for key, values in self._search.vary.items() if kind_of(key) == kind}

    def _check_named(self, device: Device) -> None:
        if not self._is_priced(device):
            key = "deployment.usd_per_hour, for one replica as deployment.cpu describes it"
            if isinstance(device, Gpu):
                key = f"prices.usd_per_gpu_hour.{device.name}"
            raise InputError(
                f"search.devices: {device.name} has no {self._kind_of_price()}. Set {key}."
            )

    def _kind_of_price(self) -> str:
        where = f" at {self.prices.provider}" if self.prices.provider else ""
        return "spot " * (stated_buy(self._pool) == "spot") + f"price{where}"

    def _is_priced(self, device: Device) -> bool:
        spot = stated_buy(self._pool) == "spot"
        if device == self._priced_by_pool or isinstance(device, Pim):
            return True
        if isinstance(device, Gpu):
            return gpu_rental(device.name, 1, self.prices, spot) is not None
        listed = instances(device.name, self.prices.provider)
        return any(instance.spot_usd_per_hour or not spot for instance in listed)

    def _engines(self, device: Device) -> list[str | None]:
        """Those that it can run, of the ones that are asked for."""
        pool = self._pool
        is_gguf = pool.weight_dtype in GGUF_FORMATS
        if isinstance(device, Pim):
            return [None]
        runs = CPU_ENGINES if isinstance(device, Cpu) else _GPU_ENGINES * (not is_gguf)
        if self._search.engines:
            return [name for name in dict.fromkeys(self._search.engines) if name in runs]
        if self._names_engine or isinstance(device, Gpu):
            return [None] * (pool.engine.name in runs)
        return ["llama.cpp"] if is_gguf else list(runs)

    def _entry(self, device: Device) -> Entry:
        pool, given = self._pool, written(self._pool)
        is_priced_here, is_owned = device == self._priced_by_pool, stated_buy(pool) == "owned"
        keys = {
            "cpu": isinstance(device, Cpu),
            "pim": isinstance(device, Pim),
            # A GPU's becomes one of `prices`, but those are only for renting.
            "usd_per_hour": is_priced_here and (is_owned or not isinstance(device, Gpu)),
            "owned": is_priced_here or isinstance(device, Pim),
        }
        keys["buy"] = keys["owned"] and pool.buy == "owned"
        own = {f"deployment.{key}": given[key] for key in keys if keys[key] and key in given}
        keys["host"] = isinstance(device, Gpu)
        if not keys["host"]:
            own |= {key: _FOR_GPUS[key] for key in self._set_for_gpus()}
        if not is_priced_here:  # It shares only the lifetime and the electricity.
            own.get("deployment.owned", {}).pop("purchase_usd", None)
        elif not isinstance(device, Gpu):
            own["deployment.tp"] = pool.tp
            self.notes.append(
                f"A replica of {device.name} keeps the size that the scenario prices."
            )
        # One that is named and cannot run the engine is tried all the same, for the reason.
        asked = self._search.engines
        engines = self._engines(device) or [asked[0] if asked else None]
        vary = {k: v for kind in _KIND_NAMES if keys[kind] for k, v in self._varied(kind).items()}
        return Entry(own, engines, _gpus(pool), vary)

    def _note_unused_lists(self) -> None:
        tried = {engine for entry in self.entries.values() for engine in entry.engines}
        if unused := [name for name in self._search.engines or () if name not in tried]:
            self.notes.append(f"search.engines: no device of the search runs {', '.join(unused)}.")
        only_pim = all(isinstance(find_device(name), Pim) for name in self.entries)
        if only_pim and self._search.max_num_batched_tokens:
            self.notes.append(
                "search.max_num_batched_tokens: no device of the search has a token budget."
            )

    def _set_for_gpus(self) -> list[str]:
        given = written(self._pool)
        keys = [f"deployment.{key}" for key in given]
        keys += [f"deployment.engine.{key}" for key in given.get("engine", ())]
        return [key for key in _FOR_GPUS if key in keys]

    def _check_host_used(self) -> None:
        keys = self._set_for_gpus() + ["search.remedies"] * bool(self._search.remedies)
        are_gpus = [isinstance(find_device(name), Gpu) for name in self.entries]
        if keys and not any(are_gpus):
            raise InputError(f"{keys[0]} is set, but the search has no GPU.")
        if (keys := keys + list(self._varied("host"))) and not all(are_gpus):
            alone = ", and so with no neighbours" * bool(self._pool.host.neighbours)
            self.notes.append(
                f"Only the GPUs take {', '.join(keys)}. The other devices are planned without"
                f"{alone}."
            )

    def _check_all_used(self) -> None:
        used = {key.removeprefix("deployment.") for e in self.entries.values() for key in e.keys}
        for key, kind in _KIND_NAMES.items():
            if key != "host" and getattr(self._pool, key) is not None and key not in used:
                raise InputError(f"deployment.{key} is set, but the search has no {kind}.")
            for varied in self._varied(key):
                if not any(varied in entry.vary for entry in self.entries.values()):
                    raise InputError(f"search.vary has {varied}, but the search has no {kind}.")
        if stated_buy(self._pool) != "owned":
            return
        owned = [
            n
            for n, e in self.entries.items()
            if {"deployment.owned", "deployment.buy"} & set(e.keys)
        ]
        if not owned:
            raise InputError(
                "deployment.owned.purchase_usd is missing: the catalogue does not know what the "
                "devices of the search cost to buy. Give it for a replica of one of them, and "
                "name that in deployment.device."
            )
        if len(owned) < len(self.entries):
            self.notes.append(f"Owned: {', '.join(owned)}. The other devices are rented on demand.")


def _gpus(pool: Deployment) -> int:
    return pool.tp * pool.pp * pool.dp


def _covered_by_own_price(pool: Deployment) -> float:
    """What a GPU's price would have added for the host, and a replica's own price has in it."""
    added, still_added = (
        HostBill(pool.host, _gpus(pool), "deployment", is_all_in).usd_per_hour
        for is_all_in in (False, True)
    )
    return added - still_added


def _check_instance(pool: Deployment) -> None:
    """A slip would otherwise only rule out the CPUs, and leave a plan of GPUs."""
    name, names = pool.cpu and pool.cpu.instance, [one.name for one in all_instances()]
    if name and name.lower() not in names:
        hint = did_you_mean(name, names) or " `dryserve list devices --json` has them all."
        raise InputError(
            f"deployment.cpu.instance: there is no {quoted(name)} in the catalogue.{hint}"
        )


def kind_of(key: str) -> str | None:
    """The kind of device that a dotted key is for, if it is for only one."""
    if key in _FOR_GPUS:
        return "host"
    return next((kind for kind in _KIND_NAMES if f"{key}.".startswith(f"deployment.{kind}.")), None)
