"""Builds the `workload` that replays a measured load."""

import math
from typing import Any

from dryserve.calibration.formats.figures import Spread, is_positive

# A cap is taken to bind from this share of it: above that, some request nearly always waits.
_FULL_SHARE = 0.9
# A client that sends 5% too slowly is late by 2.5% of the run, on average.
_LATE_SHARE = 0.025
_LATE_AT_LEAST_S = 0.1
_FIXED_BELOW_SD = 0.5
NO_PREFIX_RECORDED = "The file does not say whether prompts shared a prefix, so none do."


class Load:
    """What a reader has learnt of the load, and any reason why it cannot be replayed."""

    def __init__(self) -> None:
        self.keys: dict[str, Any] = {}
        self.lacks: list[str] = []
        self.notes: list[str] = []
        self.faults: list[str] = []
        self.cap: int | None = None  # The most requests that the client let be in flight.
        self.inputs: Spread | None = None
        self.outputs: Spread | None = None

    def closed_loop(self, concurrency: int) -> None:
        self.keys["concurrency"] = self.cap = concurrency

    def open_loop(
        self, rate: float, burstiness: float, cap: int | None, e2e_ms: float | None
    ) -> None:
        """A scenario has a rate or a concurrency. Little's law tells which one bound."""
        self.cap = cap
        if cap is not None and is_positive(e2e_ms):
            wanted = rate * e2e_ms / 1000
            both = f"A rate of {rate:g} a second wants {wanted:.1f} requests in flight"
            if wanted >= _FULL_SHARE * cap:
                self.notes.append(f"{both}, so the cap of {cap} bound: it is a closed loop here.")
                self.closed_loop(cap)
                return
            self.notes.append(f"{both}, so the cap of {cap} is left out.")
        self.keys["rate"] = rate
        if burstiness != 1:
            self.keys["burstiness"] = burstiness

    def sent_late(self, mean_delay_s: float | None, window_s: float | None) -> None:
        """Only a rate has a timetable to fall behind."""
        if "rate" in self.keys and is_late(mean_delay_s, window_s):
            self.faults.append(
                f"The client fell behind: requests left {mean_delay_s:.3g} s late on average, so "
                f"the server never saw {self.keys['rate']:g} a second."
            )

    def count(self, completed: int, failed: int) -> None:
        """Even of a timed run: the same count gives the first wave the same weight in a mean."""
        if completed + failed:
            self.keys["requests"] = completed + failed

    def lengths(self, inputs: Spread | None, outputs: Spread | None) -> None:
        """After `prefix`, which a prompt must have room for."""
        self.inputs, self.outputs = inputs, outputs
        shared = self.keys.get("prefix", {}).get("tokens", 0)
        unknown = []
        for key, spread, least in (("input_tokens", inputs, shared), ("output_tokens", outputs, 0)):
            if spread is None or not (is_positive(spread.mean) and spread.mean >= 1):
                self.lacks.append(key)
                continue
            self.keys[key] = _draw(spread, least)
            if spread.sd is None:
                unknown.append(key)
        if unknown:
            self.notes.append(
                f"The file has only the mean of {' and '.join(unknown)}, so every request gets it."
            )
        if shared and inputs and shared >= inputs.mean:
            del self.keys["prefix"]
            self.faults.append(
                f"Its prompts of {inputs.mean:.0f} tokens leave no room after their shared prefix "
                f"of {shared}."
            )

    def prefix(self, tokens: int, groups: int) -> None:
        if tokens and groups:
            self.keys["prefix"] = {"tokens": tokens, "groups": groups}

    def prompt_pool(self, prompts: int) -> None:
        """After `count`. Prompts that come again are found in the prefix cache."""
        if 0 < prompts < self.keys.get("requests", 0):
            self.keys["distinct_prompts"] = prompts
            self.notes.append(f"It cycles through {prompts} prompts, from an empty prefix cache.")

    def cannot_replay(self, what: str) -> None:
        self.faults.append(f"It used {what}, which cannot be replayed from the file.")


def is_late(mean_delay_s: float | None, window_s: float | None) -> bool:
    allowed_s = max(_LATE_AT_LEAST_S, _LATE_SHARE * (window_s or 0))
    return mean_delay_s is not None and mean_delay_s > allowed_s


def _draw(spread: Spread, least: int) -> int | dict[str, float]:
    """Fixed, uniform or log-normal, whichever has the same mean and sd."""
    mean, sd, lowest, highest = spread
    if sd is None or 0 <= sd < _FIXED_BELOW_SD:
        return round(mean)
    if is_positive(lowest) and is_positive(highest) and lowest >= max(1, least):
        uniform_sd = math.sqrt(abs((highest - lowest) * (highest - lowest + 2)) / 12)
        centred = abs((lowest + highest) / 2 - mean) <= 0.01 * mean
        if centred and abs(sd - uniform_sd) <= 0.1 * uniform_sd:
            return {"min": round(lowest), "max": round(highest)}
    return {"mean": round(mean, 2), "sd": round(sd, 2)}
