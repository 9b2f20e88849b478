"""The paper's GPU setups, run through `simulate`."""

from dryserve.calibration.cent.paper import Figures, Paper
from dryserve.results.schema import Result
from dryserve.simulation import simulate

# vLLM refuses Llama 2 beyond 4,096 tokens. This one has the 70B's blocks, and a larger vocabulary.
_LONG_MODEL = "meta-llama/Llama-3.1-70B-Instruct"


def gpu_figures(paper: Paper, device: str) -> Figures:
    def batch(model: str, gpus: int, queries: int, prompt: int, answer: int) -> Result:
        load = {"concurrency": queries, "requests": queries}
        return simulate(
            {
                "model": model,
                "workload": load | {"input_tokens": prompt, "output_tokens": answer},
                "deployment": {"device": device, "tp": gpus},
            }
        )

    prompt, answer, last = paper.input_tokens, paper.output_tokens, paper.setups[-1]
    full = [batch(s.model, s.gpus, paper.gpu_batch, prompt, answer) for s in paper.setups]
    alone = [batch(s.model, s.gpus, 1, prompt, answer) for s in paper.setups]
    tokens_per_s = [paper.gpu_batch * paper.query_tokens / run.duration_s for run in full]
    watts = [run.energy.mean_watts or 0.0 for run in full]

    # As many long queries as fit. Their decoding is what they take beyond their prompts alone.
    queries = batch(_LONG_MODEL, last.gpus, 1, 1, 1).kv.capacity_tokens // paper.long_context
    whole_s, prompts_s = (
        batch(_LONG_MODEL, last.gpus, queries, paper.long_context - answer, tokens).duration_s
        for tokens in (answer, 1)
    )
    return Figures(
        tokens_per_s=tokens_per_s,
        latency_s=[run.duration_s for run in alone],
        tokens_per_joule=[rate / power for rate, power in zip(tokens_per_s, watts, strict=True)],
        watts=watts,
        long_decode_tokens_per_s=queries * answer / (whole_s - prompts_s),
        long_queries=queries,
        prefill_s=batch(last.model, last.gpus, paper.gpu_batch, prompt, 1).duration_s,
    )
