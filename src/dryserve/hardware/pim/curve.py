"""An amount that grows with a query's context, partly in stairs."""

from mypy_extensions import i64


class Curve:
    def __init__(
        self, fixed: float, per_token: float, stairs: list[tuple[int, float]] | None = None
    ) -> None:
        """A stair is its length in tokens, and what each one that is begun adds."""
        self.fixed = fixed
        self.per_token = per_token
        self.stairs: list[tuple[i64, float]] = [(tokens, rise) for tokens, rise in stairs or ()]

    def at(self, context: i64) -> float:
        total = self.fixed + self.per_token * float(context)
        for tokens, rise in self.stairs:
            total += rise * float((context + tokens - 1) // tokens)
        return total

    def least_mean(self, context: float) -> float:
        """Over any contexts with that mean. It is convex, and nowhere above the stairs."""
        total = self.fixed + self.per_token * context
        for tokens, rise in self.stairs:
            total += rise * max(1.0, context / float(tokens))
        return total


def weighted_sum(terms: list[tuple[float, Curve]], constant: float = 0.0) -> Curve:
    fixed, per_token = constant, 0.0
    rises: dict[int, float] = {}
    for weight, curve in terms:
        fixed += weight * curve.fixed
        per_token += weight * curve.per_token
        for tokens, rise in curve.stairs:
            rises[tokens] = rises.get(tokens, 0.0) + weight * rise
    return Curve(fixed, per_token, list(rises.items()))
