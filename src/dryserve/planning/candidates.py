"""A deployment that was tried, as the answer shows it: with its price and its commands."""

import math

from dryserve.catalog.prices import OWN, Price, price_of
from dryserve.planning import dimensions
from dryserve.planning.answers import Candidate, Quote
from dryserve.planning.commands.command import Command
from dryserve.planning.commands.serve import serve_command
from dryserve.planning.option import Found, Sized
from dryserve.results.figures import counted, dollars
from dryserve.scenario.load import load

HOURS_PER_MONTH = 730


def candidate(found: Found, bench: Command) -> Candidate:
    """Its figures are those of its hardest trial."""
    sized, trial = found.sized, found.trials[0]
    scenario, result = load(trial.scenario), trial.result
    device = sized.option.device
    price = price_of(device, scenario.prices)
    assert result is not None
    assert price is not None
    gpus = sized.replicas * next(iter(result.pools.values())).gpus_per_replica
    serve = serve_command(scenario)
    return Candidate(
        scenario=trial.scenario,
        result=result,
        targets=trial.targets,
        why_not=trial.why_not,
        caveat=trial.caveat,
        label=label(sized),
        device=device,
        gpus=gpus,
        replicas=sized.replicas,
        chosen=sized.keys,
        usd_per_hour=sized.usd_per_hour,
        usd_per_month=round(sized.usd_per_hour * HOURS_PER_MONTH, 6),
        usd_per_million_output_tokens=result.cost.usd_per_million_output_tokens,
        price=Quote(
            usd_per_gpu_hour=price.usd_per_gpu_hour,
            provider=price.provider,
            date=None if price.provider == OWN else price.date,
        ),
        seeds=[trial.scenario["seed"] for trial in found.trials if trial.holds],
        command=serve.text,
        bench_command=bench.text,
        notes=[
            *_precision(sized),
            *_whole_machines(price, gpus),
            *_about("Server", serve),
            *_about("Benchmark", bench),
        ],
    )


def label(sized: Sized) -> str:
    return f"{counted(sized.replicas, 'replica')} of {hardware(sized.option.keys)}"


def hardware(keys: dict[str, object]) -> str:
    tp, pp, ep = (int(str(keys[key])) for key in (dimensions.TP, dimensions.PP, dimensions.EP))
    details = [f"{key} {n}" for key, n in (("tp", tp), ("pp", pp), ("ep", ep)) if n > 1]
    details = details * (pp > 1 or ep > 1) + _formats(keys)
    return f"{tp * pp} x {keys['deployment.device']}" + f" ({', '.join(details)})" * bool(details)


def _formats(keys: dict[str, object]) -> list[str]:
    names = {dimensions.WEIGHTS: "weights", dimensions.KV: "KV cache"}
    return [f"{keys[key]} {name}" for key, name in names.items() if key in keys]


def _precision(sized: Sized) -> list[str]:
    if not sized.option.narrowed:
        return []
    return [
        f"It uses a lower precision ({', '.join(_formats(sized.option.keys))}), which can change "
        "the model's answers. Check their quality on your own prompts first."
    ]


def _whole_machines(price: Price, gpus: int) -> list[str]:
    if gpus % price.gpus == 0:
        return []
    whole = math.ceil(gpus / price.gpus) * price.usd_per_hour
    return [
        f"That price is for machines of {price.gpus} GPUs. If nothing else uses the rest, whole "
        f"ones cost {dollars(whole)} an hour."
    ]


def _about(which: str, command: Command) -> list[str]:
    return [f"{which} command: {note.removeprefix('workload: ')}" for note in command.notes]
