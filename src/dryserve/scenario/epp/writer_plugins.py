"""Writes the `plugins` of an EndpointPickerConfig, with our settings as their parameters."""

from typing import Any

from msgspec.structs import asdict

from dryserve.scenario import policies
from dryserve.scenario.choices import Choice

Mapping = dict[str, Any]

_SPELLINGS = {"max_ttft_penalty_ms": "maxTTFTPenaltyMs", "speculative_ttl_s": "speculativeTTL"}
_WHOLE_IN_LLM_D = ("queue_threshold_tokens", "max_token_concurrency")


class Draft:
    """The plug-ins of the file that is being written, and the notes on it so far."""

    def __init__(self) -> None:
        self.plugins: dict[str, Mapping] = {}  # By name.
        self.notes: list[str] = []

    def add(self, kind: str, parameters: Mapping | None = None) -> str:
        """Returns its name. Equal plug-ins are listed once, but a scorer once for each weight."""
        name, count = kind, 1
        while name in self.plugins:
            is_equal = self.plugins[name].get("parameters", {}) == (parameters or {})
            if is_equal and kind not in policies.SCORERS:
                return name
            count += 1
            name = f"{kind}-{count}"
        entry = {"type": kind, "name": name if count > 1 else None, "parameters": parameters}
        self.plugins[name] = {key: value for key, value in entry.items() if value}
        return name

    def parameters(self, choice: Choice) -> Mapping:
        """The settings that are not llm-d's defaults."""
        defaults, found = asdict(type(choice.settings)()), {}
        for key, value in asdict(choice.settings).items():
            if value == defaults[key]:
                continue
            if key == "event_delay_ms":
                self.notes.append(f"{choice.place}.{key} describes the network, and is left out.")
                continue
            if key in _WHOLE_IN_LLM_D and value % 1:
                value = max(1, round(value))
                self.notes.append(f"{choice.place}.{key} is rounded to {value}, as llm-d needs.")
            first, *others = key.removesuffix("_s").split("_")
            name = _SPELLINGS.get(key, first + "".join(map(str.title, others)))
            found[name] = go_duration(value) if key.endswith("_s") else go_number(value)
        return found


def go_number(value: Any) -> Any:
    """Go refuses 5.0 for an integer."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def go_duration(seconds: float) -> str:
    """Go's have no exponent."""
    return f"{seconds:.9f}".rstrip("0").rstrip(".") + "s"
