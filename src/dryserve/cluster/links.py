"""The links between replicas, which the KV transfers that are under way share."""

from __future__ import annotations

from collections.abc import Callable

from mypy_extensions import i64

from dryserve.cluster.clock import Clock
from dryserve.engine.tally import Tally
from dryserve.workload.request import NEVER


class Port:
    """A replica's or a rank's end of the network. It sends if it prefills, and else it receives."""

    def __init__(self, bytes_per_us: float, tally: Tally) -> None:
        self.bytes_per_us = bytes_per_us
        self.tally = tally
        self.transfers: list[Transfer] = []
        self.changed_us: i64 = 0


class Transfer:
    def __init__(self, ports: list[Port], size_bytes: float, on_done: Callable[[], None]) -> None:
        self.ports = ports
        self.on_done = on_done
        # As of when its rate last changed.
        self.left_bytes = size_bytes
        self.bytes_per_us = 0.0
        self.changed_us: i64 = 0
        self.end_us: i64 = NEVER


class Links:
    """Each port is split evenly between its transfers, which go at the slower of their shares."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.transfers: list[Transfer] = []
        self._alarm_us: i64 = NEVER

    def start(self, transfer: Transfer) -> None:
        self._count_busy(transfer)
        self.transfers.append(transfer)
        for port in transfer.ports:
            port.transfers.append(transfer)
        self._share_out(transfer)

    def stop(self, transfer: Transfer) -> None:
        self._count_busy(transfer)
        self.transfers.remove(transfer)
        for port in transfer.ports:
            port.transfers.remove(transfer)
        self._share_out(transfer)

    def _count_busy(self, changing: Transfer) -> None:
        for port in changing.ports:
            if port.transfers:
                port.tally.link_busy_us += self.clock.now_us - port.changed_us
            port.changed_us = self.clock.now_us

    def _share_out(self, changed: Transfer) -> None:
        now_us = self.clock.now_us
        for port in changed.ports:
            for transfer in port.transfers:
                sent_bytes = transfer.bytes_per_us * float(now_us - transfer.changed_us)
                transfer.left_bytes = max(0.0, transfer.left_bytes - sent_bytes)
                transfer.changed_us = now_us
                source, target = transfer.ports
                transfer.bytes_per_us = min(_share(source), _share(target))
                transfer.end_us = now_us + i64(transfer.left_bytes / transfer.bytes_per_us + 0.999)
        self._set_alarm()

    def _set_alarm(self) -> None:
        next_us: i64 = NEVER
        for transfer in self.transfers:
            next_us = min(next_us, transfer.end_us)
        if next_us < self._alarm_us:
            self._alarm_us = next_us
            self.clock.at(next_us, self._ring)

    def _ring(self) -> None:
        if self._alarm_us != self.clock.now_us:
            return
        self._alarm_us = NEVER
        done = next((one for one in self.transfers if one.end_us <= self.clock.now_us), None)
        if done is None:
            self._set_alarm()
        else:
            self.stop(done)
            done.on_done()


def _share(port: Port) -> float:
    return port.bytes_per_us / len(port.transfers)
