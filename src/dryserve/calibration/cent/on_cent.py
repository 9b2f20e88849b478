"""The paper's setups on our model of CENT, averaged as the paper averages them."""

from statistics import fmean

from dryserve.calibration.cent.paper import Figures, Paper, Setup
from dryserve.catalog.models import find_model
from dryserve.catalog.pims import Pim
from dryserve.engine.pim_server import PimServer, start_pim_server
from dryserve.scenario.pim import PimSystem
from dryserve.scenario.schema import Deployment, Engine


def cent_figures(paper: Paper, pim: Pim, quirks: bool) -> Figures:
    """Latency is with one group of all devices. The rest is with the block pipeline."""
    contexts = range(paper.context_step, paper.query_tokens + 1, paper.context_step)
    pipelines = [_server(pim, setup, quirks).system() for setup in paper.setups]
    groups = [_server(pim, setup, quirks, setup.devices).system() for setup in paper.setups]

    # The paper gives long contexts chips of twice the size, and takes the middle of the answer.
    long = _server(pim, paper.setups[-1], quirks, 1, paper.long_context, rows_times=2)
    queries = min(long.placement.stages, long.settings.capacity_tokens // paper.long_context)
    long_token_s = long.system().token_s.at(paper.long_context - paper.output_tokens // 2)

    prompt_token_s = [pipelines[-1].token_s.at(n) for n in contexts if n <= paper.input_tokens]
    return Figures(
        tokens_per_s=[fmean(map(one.tokens_per_s, contexts)) for one in pipelines],
        latency_s=[paper.query_tokens * fmean(map(one.token_s.at, contexts)) for one in groups],
        tokens_per_joule=[1 / fmean(map(one.joules_per_token, contexts)) for one in pipelines],
        watts=[fmean(map(one.watts, contexts)) for one in pipelines],
        long_decode_tokens_per_s=queries / long_token_s,
        long_queries=queries,
        prefill_s=paper.input_tokens * fmean(prompt_token_s),
    )


def _server(
    pim: Pim,
    setup: Setup,
    quirks: bool,
    tp: int = 1,
    max_model_len: int | None = None,
    rows_times: int = 1,
) -> PimServer:
    memory = {"rows_per_bank": rows_times * pim.design["memory"]["rows_per_bank"]}
    deployment = Deployment(
        device=pim.name,
        tp=tp,
        pim=PimSystem(devices=setup.devices, quirks=quirks, memory=memory),
        engine=Engine(max_model_len=max_model_len),
    )
    return start_pim_server(find_model(setup.model)[0], pim, deployment)[0]
