"""Puts a server's parts on the clock."""

from dryserve.catalog.devices import Gpu
from dryserve.engine.any_server import AnyServer
from dryserve.engine.encoder import EncoderSettings
from dryserve.engine.host import HostCosts
from dryserve.engine.replica import Replica
from dryserve.hardware.step import Timer


def new_replica(server: AnyServer, timer: Timer, host: HostCosts, keep_steps: bool) -> Replica:
    family = server.device.family if isinstance(server.device, Gpu) else ""
    if isinstance(server.settings, EncoderSettings):
        from dryserve.engine.batching_replica import BatchingReplica  # Kept out of start-up.

        return BatchingReplica(server.settings, timer, family, keep_steps, host)
    if server.settings.control == "blink":
        from dryserve.engine.blink.replica import BlinkReplica

        return BlinkReplica(server.settings, timer, keep_steps, host)
    if server.settings.data_parallel_size > 1:
        from dryserve.engine.ranks import RankedReplica

        return RankedReplica(server.settings, timer, family, keep_steps, host)
    return Replica(server.settings, timer, family, keep_steps, host)
