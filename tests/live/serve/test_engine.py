"""The engine behind the ring, on a clock that the test moves."""

import gc
from random import Random

import pytest

from dryserve.engine.blink.ring import DECODE_PAUSED
from dryserve.live.serve.deployment import pool_to_serve
from dryserve.live.serve.engine import PacedEngine
from dryserve.live.serve.front_port import FrontPort
from dryserve.live.serve.memory import Payload, RingMemory, Stat
from dryserve.live.serve.pieces import Pieces
from dryserve.scenario.load import read
from dryserve.workload.request import NEVER

from support import detailed, scenario

BOOT_US = 10**12  # The wall clock does not start at 0.
WORKLOAD = {
    "rate": 40,
    "requests": 40,
    "input_tokens": {"min": 300, "max": 900},
    "output_tokens": {"min": 1, "max": 150},
    "prefix": {"tokens": 256, "groups": 2},
}
TIGHT = {"block_size": 16, "num_gpu_blocks_override": 150, "max_model_len": 2048}
DEPLOYMENTS = {
    "gpu": {},
    "preempting": TIGHT,
    "pipeline": {"pp": 2},
    "sglang": {"name": "sglang"},
    "windows": {"model": "openai/gpt-oss-20b"},
    "states": {"model": "nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16"},
    "neighbours": {"host": {"cores": 4, "neighbours": 12}, "seed": 3},
    "blink": {"host": {"control": "blink"}},
    "drafts": {"speculative": {"tokens": 3, "acceptance": 0.6}},
    "offload": TIGHT | {"num_gpu_blocks_override": 130, "kv_offload": {"host": {"gib": 4}}},
    "ranks": {"model": "Qwen/Qwen3-30B-A3B", "dp": 2, "ep": 2},
    "cpu": {"device": "Xeon-8488C"},
    "cent": {"device": "CENT", "model": "meta-llama/Llama-2-7b-hf"},
}


class Rig:
    def __init__(self, slots=64, **keys):
        _, pool, _ = pool_to_serve(read(scenario(**keys)))
        self.pieces = Pieces(pool.server.settings)
        self.memory = RingMemory(slots, self.pieces.most)
        self.front = FrontPort(self.memory)
        self.engine = PacedEngine(pool, self.memory)
        self.first_us, self.end_us = {}, {}
        self.now_us = BOOT_US

    def send(self, prompt, output_tokens, arrival_us=None):
        payload = Payload(
            arrival_us=arrival_us or self.now_us,
            input_tokens=len(prompt),
            output_tokens=output_tokens,
            pieces=self.pieces.hashes(prompt, 0),
        )
        return self.front.submit(payload)

    def replay(self, requests):
        leases = []
        for request in requests:
            prompt = [segment for segment, tokens in request.segments for _ in range(tokens)]
            prompt += [10**6 + request.id] * (request.input_tokens - len(prompt))
            leases.append(self.send(prompt, request.output_tokens, BOOT_US + request.arrival_us))
        return leases

    def turn(self, late_us=0):
        self.engine.turn(self.now_us)
        if self.engine.next_us != NEVER:
            self.now_us = max(self.now_us, self.engine.next_us + late_us)
            self.engine.turn(self.now_us)
        for lease in self.front.read():
            self.first_us.setdefault(lease, self.now_us - BOOT_US)
            self.end_us[lease] = self.now_us - BOOT_US

    def drain(self):
        while self.front.leases or self.engine.next_us != NEVER:
            self.turn()


@pytest.mark.parametrize("name", DEPLOYMENTS)
def test_every_token_comes_when_simulate_says(name):
    run, rig = detailed(WORKLOAD, **DEPLOYMENTS[name]), Rig(**DEPLOYMENTS[name])
    leases = rig.replay(run.requests)
    rig.drain()
    served = [(rig.first_us[x], rig.end_us[x], x.tokens, x.cached_tokens) for x in leases]
    assert served == [
        (r.first_token_us, r.end_us, r.output_tokens, r.cached_tokens) for r in run.requests
    ]
    stats = rig.memory.stats
    assert stats[Stat.GENERATED_TOKENS] == run.result.tokens.output
    assert stats[Stat.PROMPT_TOKENS] == run.result.tokens.input
    assert stats[Stat.PREEMPTIONS] == run.result.kv.preemptions
    assert stats[Stat.LATE_STEPS] == 0


def test_late_turns_are_counted_and_do_not_add_up():
    run, rig, random = detailed(WORKLOAD), Rig(), Random(0)
    leases = rig.replay(run.requests)
    while rig.front.leases:
        rig.turn(late_us=random.randrange(80_000))
    for lease, request in zip(leases, run.requests, strict=True):
        assert 0 <= rig.end_us[lease] - request.end_us < 80_000
    assert 0 < rig.memory.stats[Stat.LATE_STEPS] < rig.memory.stats[Stat.STEPS]


def test_a_preempted_answer_is_paused_in_the_ring():
    rig, was_paused = Rig(**TIGHT), False
    leases = [rig.send([n] * 1000, 500) for n in (1, 2)]  # 3,000 tokens, and room for 2,384.
    while rig.front.leases:
        rig.turn()
        was_paused |= rig.memory.states[leases[1].slot] == DECODE_PAUSED
    assert was_paused
    assert rig.memory.stats[Stat.PREEMPTIONS] == 1
    assert [lease.tokens for lease in leases] == [500, 500]


@pytest.mark.parametrize("name", DEPLOYMENTS)
def test_cancels_at_any_moment_free_every_slot_and_block(name):
    rig, random, leases, left = Rig(8, **DEPLOYMENTS[name]), Random(0), [], set()
    while len(leases) < 150:
        if not rig.front.is_full and random.random() < 0.5:
            leases.append(rig.send([random.randrange(3)] * random.randint(1, 1500), 10))
        if rig.front.leases and random.random() < 0.15:
            rig.front.cancel(lease := random.choice(list(rig.front.leases.values())))
            left.add(lease)
        rig.turn()
    rig.drain()
    assert {lease.tokens for lease in leases if lease not in left} == {10}
    assert any(lease.tokens < 10 for lease in left)
    stats = rig.memory.stats
    assert stats[Stat.GENERATED_TOKENS] == sum(lease.tokens for lease in leases)
    assert [stats[stat] for stat in (Stat.RUNNING, Stat.WAITING, Stat.USED_BLOCKS)] == [0, 0, 0]


def test_prompts_that_never_repeat_leave_nothing_beyond_the_cache():
    rig = Rig(**TIGHT)

    def objects_after(prompts):
        for prompt in prompts:
            rig.send([prompt] * 200, 2)
            rig.drain()
        rig.first_us.clear()
        rig.end_us.clear()
        gc.collect()
        return len(gc.get_objects())

    full = objects_after(range(100))
    assert objects_after(range(100, 1100)) - full < 100


def test_pieces_double_so_that_a_long_context_loses_little():
    rig = Rig(block_size=16)
    # 1,024 each of 16, 32 and 64 tokens make 114,688, and 128 of 128 make up 131,072.
    assert rig.pieces.most == 3 * 1024 + 128
    rig.send([1] * 20_030, 1)
    rig.drain()
    again = rig.send([1] * 20_030, 1)
    rig.drain()
    assert again.cached_tokens == 16_384 + 113 * 32
