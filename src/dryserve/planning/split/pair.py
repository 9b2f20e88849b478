"""A prefill pool and a decode pool, as keys of one scenario."""

from typing import Any, NamedTuple

from dryserve.planning.brief import Brief
from dryserve.planning.judge import Judge
from dryserve.planning.option import Found, Sized
from dryserve.planning.trial import Keys, Trial
from dryserve.planning.workers import Workers

PREFILL, DECODE = ROLES = ("prefill", "decode")


class Pair(NamedTuple):
    prefill: Sized
    decode: Sized

    @property
    def keys(self) -> Keys:
        """To set in `split_base`."""
        return in_pool(PREFILL, self.prefill.keys) | in_pool(DECODE, self.decode.keys)

    @property
    def usd_per_hour(self) -> float:
        return round(self.prefill.usd_per_hour + self.decode.usd_per_hour, 9)

    def with_side(self, role: str, sized: Sized) -> "Pair":
        return Pair(sized, self.decode) if role == PREFILL else Pair(self.prefill, sized)


class FoundPair(NamedTuple):
    pair: Pair
    trials: list[Trial]  # The hardest first.

    @property
    def usd_per_hour(self) -> float:
        """With the electricity of owned replicas."""
        owned = (Found(side, self.trials) for side in self.pair if side.option.is_owned)
        return next((found.usd_per_hour for found in owned), self.pair.usd_per_hour)


def split_base(brief: Brief) -> dict[str, Any]:
    """A name that the scenario gives goes to the decode pool, since streams may ask for it."""
    pool = brief.base["deployment"]
    name = PREFILL + "-pool" * (pool.get("name") == PREFILL)
    pools = [pool | {"name": name, "role": PREFILL}, {"name": DECODE} | pool | {"role": DECODE}]
    return brief.base | {"deployment": pools}


def in_pool(role: str, keys: Keys) -> Keys:
    place = f"deployment.{ROLES.index(role)}."
    return {key.replace("deployment.", place, 1): value for key, value in keys.items()}


def side_judge(
    brief: Brief, workers: Workers, role: str, partner: Sized, thorough: bool = False
) -> Judge:
    """Of deployments in that role, each beside `partner` in the other."""
    others = in_pool(DECODE if role == PREFILL else PREFILL, partner.keys)
    return Judge(
        split_base(brief),
        workers,
        thorough,
        brief.asked_length if thorough else 1,
        placed=lambda keys: others | in_pool(role, keys),
    )
