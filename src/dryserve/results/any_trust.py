"""How far to trust a result, whatever its device."""

from dryserve.catalog.pims import Pim
from dryserve.cluster.pool import Pool
from dryserve.engine.any_server import AnyServer
from dryserve.engine.server import Server
from dryserve.results.figures import either
from dryserve.results.schema import PoolResult, Trust
from dryserve.results.trust import NOTHING_SERVED, Load, judge


def judge_pool(pool: Pool, load: Load) -> Trust:
    if pool.unvalidated:
        used = either(pool.unvalidated)
        return Trust("extrapolated", f"It is not validated, as no measured run has {used}.")
    if pool.calibration is None:
        return judge_any(pool.server, load)
    from dryserve.results.calibrated_trust import judge_calibrated  # Kept out of start-up.

    return judge_calibrated(pool.calibration, load) if load.input_tokens else NOTHING_SERVED


def stray_warnings(pools: list[Pool], results: dict[str, PoolResult]) -> list[str]:
    trusts = (
        (pool, results[pool.name].trust)
        for pool in pools
        if pool.calibration and not pool.unvalidated
    )
    return [
        f"{pool.place}.calibration is applied, but does not cover this result. {trust.reason} "
        "Measure a server and a load like these, and calibrate again."
        for pool, trust in trusts
        if trust.level != "calibrated" and trust is not NOTHING_SERVED
    ]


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
