"""What a written EndpointPickerConfig cannot carry, or needs beside it."""

from dryserve.scenario.epp.writer_plugins import Draft, go_duration
from dryserve.scenario.gateway_setup import GatewaySetup
from dryserve.scenario.schema import Gateway

_ALPHA = ("session-affinity-scorer", "session-affinity-filter", "priority-holdback-policy")
_SCRAPE_MS = 50  # llm-d's default, and its minimum.


def gateway_notes(gateway: Gateway, setup: GatewaySetup, file: Draft) -> list[str]:
    notes, admission = [], setup.admission.name
    if admission != ("always" if setup.flow_control else "saturation"):
        instead = "queues requests" if setup.flow_control else "rejects priorities below 0"
        notes.append(
            f"The file cannot carry gateway.admission ({admission}). With it, llm-d {instead} "
            "while the pool is saturated."
        )
    if setup.scrape_interval_ms < _SCRAPE_MS:
        notes.append(f"llm-d scrapes metrics no more often than every {_SCRAPE_MS} ms.")
    elif setup.scrape_interval_ms > _SCRAPE_MS:
        interval = go_duration(setup.scrape_interval_ms / 1000)
        notes.append(f"Start the endpoint picker with --refresh-metrics-interval={interval}.")
    if setup.retries:
        notes.append("The file cannot carry gateway.retries, which is a setting of the proxy.")
    if alpha := [kind for kind in _ALPHA if kind in file.plugins]:
        notes.append(
            f"Start the endpoint picker with --allow-experimental-plugins, for {', '.join(alpha)}."
        )
    if any(kind.startswith("session-affinity") for kind in file.plugins):
        notes.append("Session affinity needs clients to send back llm-d's x-session-token header.")
    if gateway.epp_config:
        notes.append(
            "Of gateway.epp_config, only what is simulated is written. Copy over its tokenizers, "
            "data sources, event settings and whatever else was left out."
        )
    return notes
