"""The GPUs of a replica, as stages that a batch passes in turn."""

from mypy_extensions import i64


class Stages:
    """The layers' time is shared evenly. The last stage also runs the LM head."""

    def __init__(self, count: int) -> None:
        self.count: i64 = count
        self.free_us: i64 = 0  # Of the first stage.
        self._later_free_us = [0] * (count - 1)

    def run(self, start_us: i64, device_us: i64, head_s: float) -> i64:
        """Queues a batch that enters the first stage at `start_us`, and says when it leaves."""
        if self.count == 1:
            self.free_us = start_us + device_us
            return self.free_us
        stage_us = (device_us - i64(head_s * 1e6)) // self.count
        end_us = self.free_us = start_us + stage_us
        later = self._later_free_us
        for index in range(len(later)):
            end_us = max(end_us, i64(later[index])) + stage_us
            if index == len(later) - 1:
                end_us += device_us - stage_us * self.count
            later[index] = int(end_us)
        return end_us
