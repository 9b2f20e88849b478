"""The fewest host cores with which a planned deployment still holds."""

from bisect import bisect_left

from dryserve.cluster.pool import Pool
from dryserve.engine.server import Server
from dryserve.hardware.gpu.constants import constants
from dryserve.planning.answers import HostCores
from dryserve.planning.brief import Brief
from dryserve.planning.judge import Judge
from dryserve.planning.option import Found
from dryserve.planning.remedies import CORES, HOST, RESERVED
from dryserve.planning.trial import Keys
from dryserve.planning.workers import Workers
from dryserve.scenario.load import load

_ALONE = {f"{HOST}.neighbours": 0, RESERVED: 0}


def host_cores(brief: Brief, found: Found, workers: Workers) -> HostCores | None:
    """None unless a host's CPU drives its GPUs."""
    return cores_of_pool(Judge(brief.base, workers), found, 0)


def cores_of_pool(judge: Judge, found: Found, index: int) -> HostCores | None:
    """`judge` sets keys in the pool at that index."""
    sized, hardest = found.sized, found.trials[0]
    pool = Pool(load(hardest.scenario), index, constants())
    if not isinstance(pool.server, Server) or sized.option.on_blink:
        return None
    judge.hardest = hardest.draw

    def keys(cores: int) -> Keys:
        return sized.keys | _ALONE | {CORES: cores}

    # The plan held with no more than these, and more than one for each thread change nothing.
    most = int(min(pool.host.machine.own_cores, pool.host.threads))
    fewest = 1 + bisect_left(range(1, most), True, key=lambda n: judge.screen([keys(n)])[0].holds)
    limit = judge.screen([keys(fewest - 1)])[0].limit if fewest > 1 else None
    held = found.trials
    for cores in range(fewest, most):
        trials = [*judge.in_full([keys(cores)], hardest.draw), *judge.confirm(keys(cores))]
        if all(trial.holds for trial in trials):
            held = trials
            break
        fewest, limit = cores + 1, next(trial.limit for trial in trials if not trial.holds)
    return HostCores(
        needed=max(fewest, pool.server.documented_floor),
        simulated=fewest,
        documented_floor=pool.server.documented_floor,
        limit=limit,
        seeds=sorted({trial.scenario["seed"] for trial in held}),
    )
