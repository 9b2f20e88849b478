"""Finds a device of any kind by its name."""

from collections.abc import Iterator

from dryserve.catalog.cpus import Cpu, cpus
from dryserve.catalog.devices import Gpu, find_gpu, gpus, no_such_device
from dryserve.catalog.pims import Pim, pims
from dryserve.scenario.files import names_profile

Device = Gpu | Cpu | Pim


def devices() -> Iterator[Device]:
    """Each table is read only when it is reached."""
    yield from gpus()
    yield from cpus()
    yield from pims()


def find_device(name: str, place: str = "deployment.device") -> Device:
    if names_profile(name):
        from dryserve.catalog.probed_cpu import probed_cpu  # Kept out of start-up.

        return probed_cpu(name, place)
    if "/" in name:  # A MIG slice.
        return find_gpu(name, place)
    for device in devices():
        if device.name.lower() == name.lower():
            return device
    raise no_such_device(name, [device.name for device in devices()], place)
