"""A deployment that was tried, as the answer shows it: with its price and its commands."""

import math

from dryserve.catalog.pims import Pim
from dryserve.catalog.prices import Price, price_of
from dryserve.cluster.pool import Pool
from dryserve.hardware.gpu.constants import constants
from dryserve.planning.answers import Candidate, Quote, Side
from dryserve.planning.commands.command import Command
from dryserve.planning.commands.serve import serve_command
from dryserve.planning.option import Found, Sized
from dryserve.planning.remedies import host_usd_per_hour
from dryserve.planning.shapes import formats, hardware
from dryserve.planning.split.pair import ROLES, FoundPair, in_pool
from dryserve.planning.trial import Keys, Trial
from dryserve.results.figures import counted, dollars
from dryserve.scenario.load import load

HOURS_PER_MONTH = 730
BLINK_IS_NOT_SOLD = (
    "Blink is a research prototype with no public code, so it cannot be bought today."
)
_NO_BLINK_COMMANDS = (
    "Blink has no public code, so there is no command to start it or to measure it."
)
_NO_COMMANDS = "There is no server to start or to measure, since this hardware has not been built."


def candidate(found: Found, bench: Command) -> Candidate:
    """Its figures are those of its hardest trial."""
    side, notes = _side(found.sized, found.trials[0], 0)
    bench = bench if side.command else Command("", [])
    return _whole([side], found, found.sized.chosen, side.command, bench, notes)


def split_candidate(found: FoundPair, bench: Command) -> Candidate:
    chosen: Keys = {}
    sides, notes = [], []
    for index, (role, sized) in enumerate(zip(ROLES, found.pair, strict=True)):
        side, own_notes = _side(sized, found.trials[0], index)
        sides.append(side)
        chosen |= in_pool(role, sized.chosen)
        notes += own_notes
    if len({(side.device, side.price.provider) for side in sides if side.gpus}) > 1:
        notes.append("Both kinds of GPU must be on one fast network, and so at one provider.")
    command = "\n".join(f"# Each {s.role} replica\n{s.command}" for s in sides if s.command)
    bench = bench if all(side.command for side in sides) else Command("", [])
    return _whole(sides, found, chosen, command, bench, list(dict.fromkeys(notes)))


def _whole(
    sides: list[Side],
    found: Found | FoundPair,
    chosen: Keys,
    command: str,
    bench: Command,
    notes: list[str],
) -> Candidate:
    trial, usd_per_hour = found.trials[0], found.usd_per_hour
    assert trial.result is not None
    return Candidate(
        scenario=trial.scenario,
        result=trial.result,
        targets=trial.targets,
        why_not=trial.why_not,
        caveat=trial.caveat,
        label=" and ".join(side.label for side in sides),
        device=sides[-1].device,
        gpus=sum(side.gpus for side in sides),
        replicas=sum(side.replicas for side in sides),
        chosen=chosen,
        usd_per_hour=usd_per_hour,
        usd_per_month=round(usd_per_hour * HOURS_PER_MONTH, 6),
        usd_per_million_output_tokens=trial.result.cost.usd_per_million_output_tokens,
        usd_per_million_input_tokens=trial.result.cost.usd_per_million_input_tokens,
        price=sides[-1].price,
        seeds=[trial.scenario["seed"] for trial in found.trials if trial.holds],
        command=command,
        bench_command=bench.text,
        notes=notes + _about("Benchmark", bench),
        sides=sides if len(sides) > 1 else [],
    )


def _side(sized: Sized, trial: Trial, index: int) -> tuple[Side, list[str]]:
    """The pool at that index, and the notes on it."""
    scenario, device = load(trial.scenario), sized.option.device
    pool = Pool(scenario, index, constants())
    rental, role = pool.rental, pool.keys.role
    assert trial.result is not None
    assert rental is not None
    gpus_each = trial.result.pools[pool.name].gpus_per_replica
    gpus = sized.replicas * gpus_each
    is_listed = gpus and pool.billing.buy == "on-demand"
    is_unbuilt = isinstance(pool.server.device, Pim)
    has_server = not (is_unbuilt or sized.option.on_blink)
    serve = serve_command(scenario, index) if has_server else Command("", [])
    host_usd = host_usd_per_hour(pool)
    price = Quote(
        usd_per_gpu_hour=round((rental.usd_per_hour - host_usd) / gpus_each, 12) if gpus else None,
        host_usd_per_replica_hour=round(host_usd, 12),
        usd_per_replica_hour=rental.usd_per_hour,
        provider=rental.provider,
        date=rental.date,
    )
    side = Side(
        role=role,
        label=label(sized, "replica" if role == "both" else f"{role} replica"),
        device=device,
        gpus=gpus,
        replicas=sized.replicas,
        price=price,
        command=serve.text,
    )
    return side, [
        *_precision(sized),
        *_whole_machines(price_of(device, scenario.prices) if is_listed else None, gpus),
        *[_NO_COMMANDS] * is_unbuilt,
        *[_NO_BLINK_COMMANDS] * sized.option.on_blink,
        *_about("Server", serve),
    ]


def label(sized: Sized, noun: str = "replica") -> str:
    return f"{counted(sized.replicas, noun)} of {hardware(sized.option.keys)}"


def _precision(sized: Sized) -> list[str]:
    if not sized.option.narrowed:
        return []
    return [
        f"It uses a lower precision ({', '.join(formats(sized.option.keys))}), which can change "
        "the model's answers. Check their quality on your own prompts first."
    ]


def _whole_machines(price: Price | None, gpus: int) -> list[str]:
    if price is None or gpus % price.gpus == 0:
        return []
    whole = math.ceil(gpus / price.gpus) * price.usd_per_hour
    return [
        f"That price is for machines of {price.gpus} GPUs. If nothing else uses the rest, whole "
        f"ones cost {dollars(whole)} an hour."
    ]


def _about(which: str, command: Command) -> list[str]:
    return [f"{which} command: {note.removeprefix('workload: ')}" for note in command.notes]
