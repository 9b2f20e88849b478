"""Where the report of an embedding model or a reranker differs from a decoder's."""

from dryserve.engine.encoder import batch_wait_us
from dryserve.results.figures import dollars, figure
from dryserve.results.latency import US_PER_MS
from dryserve.simulation import Run


def shown_metrics(run: Run) -> tuple[str, ...]:
    """An encoder has one latency, which a target may call by either name."""
    if not run.model.pooling:
        return ("ttft", "tpot", "itl", "e2e")
    return tuple(dict.fromkeys(target.metric for target in run.verdict.targets)) or ("e2e",)


def encoder_facts(run: Run, facts: dict[str, str]) -> dict[str, str]:
    """A decoder's lines, with inputs for answers and batches for the cache."""
    result = run.result
    per_s, usd = result.tokens.input / result.duration_s, result.cost.usd_per_million_input_tokens
    own = {
        "Tokens": f"{result.tokens.input:,} input",
        "Throughput": facts["Throughput"].replace("0 output", f"{figure(per_s)} input"),
        "KV cache": _batches(run),
    }
    if usd is not None:
        own["Cost"] = f"{facts['Cost']}, {dollars(usd)} per million input tokens"
    if per_s and (watts := result.energy.mean_watts):
        own["Power"] = f"{facts['Power']}, {figure(1000 * watts / per_s)} mJ per input token"
    return {key.replace("KV cache", "Batches"): text for key, text in (facts | own).items()}


def _batches(run: Run) -> str:
    count = len({(r.replica, r.end_us) for r in run.requests if r.completed})
    if not count:
        return ""
    waits_ms = sorted({batch_wait_us(pool.server.settings) / US_PER_MS for pool in run.pools})
    held = f", held for up to {waits_ms[-1]:,g} ms" * any(waits_ms)
    return f"{count:,}, of {figure(run.result.requests.completed / count)} inputs on average{held}"
