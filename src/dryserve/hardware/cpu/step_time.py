"""The time and energy of one step on CPU cores."""

import math

from mypy_extensions import i64

from dryserve.hardware.cpu.speeds import Speeds
from dryserve.hardware.cpu.work import Work
from dryserve.hardware.gpu.roof import roof
from dryserve.hardware.step import (
    COMPUTE,
    INTERCONNECT,
    MEMORY_BANDWIDTH,
    BatchShape,
    StepCost,
    Timer,
)


class CpuTimer(Timer):
    """A step of more than `pass_tokens` is cut into passes, each of which reads the weights."""

    def __init__(self, work: Work, speeds: Speeds, pass_tokens: i64, slowdown: float = 1.0) -> None:
        super().__init__(speeds.idle_watts, work.reach, work.chunked)
        self.pass_tokens = pass_tokens
        self.slowdown = slowdown
        self.sharpness: float = speeds.sharpness
        self.watts_above_idle: float = speeds.watts_above_idle
        self.read_byte_s: float = speeds.read_byte_s
        self.unpack_byte_s: float = speeds.unpack_byte_s

        self.dense_bytes: float = work.weights.dense
        self.routed_bytes: float = work.weights.routed
        self.head_bytes: float = work.weights.head
        self.miss_chance: float = 1 - work.expert_share  # That a token passes an expert by.
        self.product_s_per_token: float = work.flops * speeds.flop_s
        self.decode_ratio: float = 1 + speeds.decode_extra
        self.decode_attention_ratio: float = 1 + speeds.decode_attention_extra
        self.head_s_per_sequence: float = work.head_flops * speeds.flop_s * self.decode_ratio
        self.other_s_per_token: float = (
            work.inputs * speeds.input_s + work.state_flops * speeds.attention_flop_s
        )
        self.pass_s: float = speeds.pass_s
        self.exchange_s: float = speeds.exchange_s
        self.exchange_s_per_token: float = work.exchanged_bytes * speeds.exchange_byte_s

        self.full_layers = float(work.full_layers)
        self.local_layers = float(work.local_layers)
        self.pair_s: float = work.flops_per_pair * speeds.attention_flop_s
        kv_byte_s = speeds.read_byte_s * (1 + speeds.kv_read_extra)
        self.kv_read_s: float = work.kv_bytes_per_token * kv_byte_s
        self.state_read_s: float = work.state_bytes * speeds.read_byte_s
        self.threads_per_head: float = speeds.threads / work.heads

        # Of the step that is being priced.
        self._compute_s = 0.0
        self._memory_s = 0.0

    def price(self, shape: BatchShape, graph_tokens: i64) -> StepCost:
        self._compute_s = self._memory_s = 0.0
        whole, rest = shape.tokens // self.pass_tokens, shape.tokens % self.pass_tokens
        tokens, passes = float(shape.tokens), float(whole)
        ratio = 1.0 if shape.prefills else self.decode_ratio
        seconds = self._products(float(self.pass_tokens), passes, ratio) if whole else 0.0
        if rest:
            seconds += self._products(float(rest), 1.0, ratio)
            passes += 1.0
        head_s = float(shape.sequences) * self.head_s_per_sequence
        seconds += self._stream(head_s, self.head_bytes) + self._attention(shape)
        other_s = tokens * self.other_s_per_token + passes * self.pass_s
        link_s = tokens * self.exchange_s_per_token + passes * self.exchange_s
        seconds = self.slowdown * (seconds + other_s + link_s)
        self.joules_above_idle = self.watts_above_idle * seconds

        compute_s = self._compute_s + other_s
        if link_s > compute_s and link_s > self._memory_s:
            return seconds, INTERCONNECT
        return seconds, COMPUTE if compute_s > self._memory_s else MEMORY_BANDWIDTH

    def _products(self, tokens: float, passes: float, ratio: float) -> float:
        read_bytes = self.dense_bytes
        if self.routed_bytes > 0.0:
            read_bytes += self.routed_bytes * (1 - math.pow(self.miss_chance, tokens))
        compute_s = passes * tokens * self.product_s_per_token * ratio
        return self._stream(compute_s, passes * read_bytes)

    def _stream(self, compute_s: float, weight_bytes: float) -> float:
        compute_s += weight_bytes * self.unpack_byte_s
        return self._overlap(compute_s, weight_bytes * self.read_byte_s)

    def _attention(self, shape: BatchShape) -> float:
        pairs = self._over_layers(shape.prefill_pairs, shape.local_prefill_pairs)
        decoded = self._over_layers(shape.decode_context, shape.local_decode_context)
        read = decoded + self._over_layers(shape.prefill_context, shape.local_prefill_context)
        # A thread takes whole heads of a token, so a small batch leaves some threads idle.
        idle_factor = max(1.0, self.threads_per_head / float(max(shape.tokens, 1)))
        return self._overlap(
            (pairs + decoded * self.decode_attention_ratio) * self.pair_s * idle_factor,
            read * self.kv_read_s + float(shape.sequences) * self.state_read_s,
        )

    def _over_layers(self, full: i64, local: i64) -> float:
        return float(full) * self.full_layers + float(local) * self.local_layers

    def _overlap(self, compute_s: float, memory_s: float) -> float:
        self._compute_s += compute_s
        self._memory_s += memory_s
        return roof(compute_s, memory_s, self.sharpness)
