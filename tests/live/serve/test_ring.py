"""The ring in shared memory: across real processes, and with writes seen out of order."""

import multiprocessing
import os
import time
from random import Random

import pytest

from dryserve.engine.blink.ring import DECODE_COMPLETED, EMPTY
from dryserve.live.serve.engine_port import EnginePort
from dryserve.live.serve.front_port import FrontPort
from dryserve.live.serve.memory import HEAD_WORDS, Payload, RingMemory

REQUESTS, SLOTS, MOST_PIECES = 20_000, 16, 40
ENDLESS = 10**9


def payload_of(ticket):
    """Every field follows from the ticket, so that each side can check the other."""
    return Payload(
        arrival_us=ticket,
        input_tokens=ticket * 7,
        output_tokens=ENDLESS if ticket % 10 == 0 else 1 + ticket % 23,
        priority=ticket % 5 - 2,
        pieces=[hash((ticket, index)) for index in range(ticket % (MOST_PIECES + 1))],
    )


def restless_engine(memory, parent):
    """Reports its own count of each request's tokens, and the ticket that it served."""
    port, random, held, claimed = EnginePort(memory), Random(1), {}, 0

    def complete(slot):
        ticket, tokens, _ = held.pop(slot)
        port.complete(slot, tokens, cached_tokens=ticket, queued_us=tokens)

    while (claimed < REQUESTS or held) and os.getppid() == parent:
        for slot, payload in port.claim():
            claimed += 1
            assert payload == payload_of(claimed)
            held[slot] = (claimed, 0, payload.output_tokens)
        for slot in port.cancelled():
            complete(slot)
        for slot, (ticket, tokens, most) in list(held.items()):
            if not tokens:
                port.ring.start_decoding(slot)
            elif random.random() < 0.1:
                port.ring.pause(slot)
                port.ring.resume(slot)
            tokens = min(most, tokens + random.randint(1, 6))
            held[slot] = (ticket, tokens, most)
            if tokens == most:
                complete(slot)
            else:
                port.publish(slot, tokens)
        if not held or random.random() < 0.2:
            time.sleep(0)


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_two_processes_lose_repeat_and_misdeliver_no_token():
    memory, random = RingMemory(SLOTS, MOST_PIECES), Random(0)
    context = multiprocessing.get_context("fork")
    engine = context.Process(target=restless_engine, args=(memory, os.getpid()))
    engine.start()
    port, sent, read, cancelled, ended = FrontPort(memory), 0, {}, set(), []
    try:
        while len(ended) < REQUESTS:
            while sent < REQUESTS and not port.is_full:
                sent += 1
                read[port.submit(payload_of(sent))] = 0
            for lease in list(port.leases.values()):
                if random.random() < (0.3 if lease.ticket % 10 == 0 else 0.002):
                    port.cancel(lease)
                    cancelled.add(lease.ticket)
            news = port.read()
            for lease in news:
                assert read[lease] + (not lease.ended) <= lease.tokens
                assert lease.tokens <= payload_of(lease.ticket).output_tokens
                read[lease] = lease.tokens
                if lease.ended:
                    ended.append(lease)
                    port.cancel(lease)  # Too late, and no concern of the slot's next user.
            if not news:
                assert not engine.exitcode
                time.sleep(0)
        engine.join(30)
        assert engine.exitcode == 0
    finally:
        engine.kill()
        engine.join()

    assert sorted(lease.ticket for lease in ended) == list(range(1, REQUESTS + 1))
    for lease in ended:
        assert (lease.cached_tokens, lease.queued_us) == (lease.ticket, lease.tokens)
        if lease.ticket not in cancelled:
            assert lease.tokens == payload_of(lease.ticket).output_tokens
    assert len(cancelled) >= REQUESTS // 10
    assert max(lease.epoch for lease in ended) >= REQUESTS // SLOTS
    assert memory.states.tolist() == [EMPTY] * SLOTS


def ports(slots=1):
    memory = RingMemory(slots, MOST_PIECES)
    return memory, FrontPort(memory), EnginePort(memory)


def use_once(front, engine, ticket):
    lease = front.submit(payload_of(ticket))
    ((slot, _),) = engine.claim()
    engine.complete(slot, 5, ticket, 7)
    assert front.read() == [lease]
    return lease


@pytest.mark.parametrize("late_word", [*range(HEAD_WORDS + 2), "all"])
def test_a_state_that_is_seen_before_its_payload_is_not_believed(late_word):
    memory, front, engine = ports()
    use_once(front, engine, 1)
    old = memory.payloads.tolist()
    front.submit(payload_of(2))
    new = memory.payloads.tolist()
    late = range(len(old)) if late_word == "all" else [late_word]
    for word in late:
        memory.payloads[word] = old[word]
    assert engine.claim() == []
    for word in late:
        memory.payloads[word] = new[word]
    assert engine.claim() == [(0, payload_of(2))]


@pytest.mark.parametrize("late_part", ["counts", "cached_tokens", "queued_us", "states"])
def test_an_ending_is_read_only_when_all_of_it_is_seen(late_part):
    memory, front, engine = ports()
    use_once(front, engine, 1)
    lease = front.submit(payload_of(2))
    engine.claim()
    words = getattr(memory, late_part)
    old = words[0]
    engine.complete(0, 3, 64, 900)
    new, words[0] = words[0], old
    assert front.read() == []
    words[0] = new
    assert front.read() == [lease]
    assert (lease.tokens, lease.cached_tokens, lease.queued_us) == (3, 64, 900)


def test_requests_are_claimed_by_ticket_and_not_by_slot():
    memory, front, engine = ports(3)
    for ticket in (1, 2):
        use_once(front, engine, ticket)
    assert [front.submit(payload_of(ticket)).slot for ticket in (3, 4, 5)] == [2, 0, 1]
    pending, memory.states[2] = memory.states[2], EMPTY
    assert engine.claim() == []
    memory.states[2] = pending
    assert [slot for slot, _ in engine.claim()] == [2, 0, 1]


def test_a_cancel_holds_for_one_use_of_a_slot_even_if_it_comes_before_the_claim():
    memory, front, engine = ports()
    front.cancel(front.submit(payload_of(1)))
    assert engine.cancelled() == []
    engine.claim()
    assert engine.cancelled() == [0]
    engine.complete(0, 0, 0, 0)
    assert memory.states[0] == DECODE_COMPLETED
    assert [(lease.tokens, lease.ended) for lease in front.read()] == [(0, True)]
    front.submit(payload_of(2))
    engine.claim()
    assert engine.cancelled() == []


def test_a_slot_outlives_the_bits_of_its_epoch():
    _, front, engine = ports()
    for ticket in range(1, 2**15 + 3):
        lease = front.submit(Payload(arrival_us=0, input_tokens=1, output_tokens=1))
        assert front.read() == []
        engine.claim()
        engine.complete(0, 1, ticket, 0)
        assert (front.read(), lease.cached_tokens) == ([lease], ticket)
