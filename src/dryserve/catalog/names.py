"""The names that an editor or a shell can offer."""

from dryserve.catalog.any_device import devices
from dryserve.catalog.cpus import all_instances
from dryserve.catalog.devices import mig_slices
from dryserve.catalog.models import models
from dryserve.catalog.prices import prices


def catalogue_names() -> dict[str, list[str]]:
    """By the last part of the key that takes one."""
    return {
        "model": [model.name for model in models()],
        "device": [device.name for device in devices()] + [part.name for part in mig_slices()],
        "instance": sorted({instance.name for instance in all_instances()}),
        "provider": sorted({price.provider for price in prices()}),
    }
