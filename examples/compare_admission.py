"""Runs admission.yaml under each admission policy: python examples/compare_admission.py"""

from pathlib import Path

import yaml

import dryserve

GATEWAYS = {
    "always": {"admission": "always"},
    "token-bucket": {"admission": "token-bucket"},
    "saturation": {"admission": "saturation"},
    "always, with flow control": {"admission": "always", "flow_control": True},
    "the same, by concurrency": {
        "admission": "always",
        "flow_control": True,
        "saturation": "concurrency-detector",
    },
    "slo-aware": {"admission": "slo-aware"},
}

scenario = yaml.safe_load(Path(__file__).with_name("admission.yaml").read_text())
print(
    "| Admission | Chat's P99 TTFT, ms | Chat rejected | Batch served, req/s |\n|---|---|---|---|"
)
for label, keys in GATEWAYS.items():
    streams = dryserve.simulate(scenario | {"gateway": scenario["gateway"] | keys}).streams
    chat, batch = streams["chat"], streams["batch"]
    print(
        f"| {label} | {chat.ttft_ms.p99:,.0f} | {chat.requests.rejected:,} "
        f"| {batch.throughput.requests_per_s:.1f} |"
    )
