"""How much of each prompt an endless cache would already hold."""

from dryserve.workload.request import Request


class EndlessCache:
    def __init__(self) -> None:
        # From (parent, segment id) to [node, the most tokens seen].
        self._nodes: dict[tuple[int, int], list[int]] = {}

    def add(self, request: Request) -> int:
        """Gives the leading tokens that it held before."""
        parent, reused, matches = -1, 0, True
        for segment, tokens in request.segments:
            node = self._nodes.setdefault((parent, segment), [len(self._nodes), 0])
            if matches:
                reused += min(tokens, node[1])
            matches = matches and tokens <= node[1]
            parent, node[1] = node[0], max(tokens, node[1])
        return min(reused, request.input_tokens)
