"""What disaggregation, speculation, offload and LoRA did, a line for each that is on."""

from dryserve.report.shares import percent
from dryserve.results.figures import counted, figure
from dryserve.results.schema import Result


def mechanism_facts(result: Result) -> dict[str, str]:
    facts = {}
    if rates := result.kv.tier_hit_rates:
        facts["Tier hits"] = ", ".join(f"{rate:.1%} {tier}" for tier, rate in rates.items())
    if split := result.disaggregation:
        facts["KV transfer"] = f"{counted(split.requests, 'request')} split"
        if split.requests:
            facts["KV transfer"] += (
                f", {figure(split.transferred_gb)} GB, links busy {percent(split.link_busy)} of "
                f"the time\nP99: {figure(split.transfer_ms.p99)} ms on the link, after "
                f"{figure(split.wait_ms.p99)} ms of waiting"
            )
    if drafts := result.speculation:
        facts["Speculation"] = (
            f"{drafts.tokens_per_step:.2f} tokens a step, {drafts.acceptance_rate:.0%} of drafts "
            "accepted"
        )
    if lora := result.lora:
        facts["LoRA"] = (
            f"{counted(lora.adapters, 'adapter')}; {counted(lora.loads_from_disk, 'load')} from "
            f"disk and {lora.loads_from_host:,} from host memory, {percent(lora.load_share)} of "
            "step time"
        )
    return facts
