"""How far to trust a result, whatever its device."""

from dryserve.catalog.pims import Pim
from dryserve.engine.any_server import AnyServer
from dryserve.engine.server import Server
from dryserve.results.schema import Trust
from dryserve.results.trust import NOTHING_SERVED, Load, judge


def judge_any(server: AnyServer, load: Load) -> Trust:
    if server.model.pooling:
        return Trust("extrapolated", "No runs of embedding models or rerankers were measured.")
    if isinstance(server, Server):
        return judge(server, load)
    if isinstance(server.device, Pim):
        return Trust(
            "extrapolated",
            f"{server.device.name} is unbuilt hardware. A token's time was checked against its "
            "authors' simulator, and serving under traffic against nothing.",
        )
    # Kept out of a GPU run's start-up.
    from dryserve.engine.cpu.server import CpuServer
    from dryserve.results.cpu_trust import judge_cpu

    assert isinstance(server, CpuServer)
    return judge_cpu(server, load) if load.output_tokens else NOTHING_SERVED
