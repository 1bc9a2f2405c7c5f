"""The checks of scripts/soak, on made-up records."""

import errno
import runpy
from types import SimpleNamespace

import pytest

from harness import ROOT

soak = SimpleNamespace(**runpy.run_path(str(ROOT / "scripts/soak")))


def at(timeouts):
    return int(timeouts * soak.TIMEOUT_NS)


def change(record, **values):
    for name, value in values.items():
        assert hasattr(record, name)
        setattr(record, name, value)


class Records:
    """Host 0 connects to host 1 at time 10, sends 5 messages, and both have closed by 20."""

    def __init__(self):
        times = {"opened_ns": at(10), "confirming_ns": at(18), "confirmed_ns": at(19),
                 "ended_ns": at(20)}
        self.sender = soak.End(connection=7, process=1, peer_process=2, target_host=1, **times)
        self.receiver = soak.End(connection=7, process=2, peer_process=1, **times)
        self.out, self.into = self.sender.flows[0], self.receiver.flows[0]
        change(self.out, offered=5, accepted=5, known_received=5, known_consumed=5)
        change(self.into, delivered=5, consumed=5, drained=1)
        self.processes, self.flaps = [], {}
        self.near = self.start(0, at(1), self.sender)
        self.far = self.start(1, at(1), self.receiver)

    def start(self, host, ready_ns, *ends):
        header = soak.Header(ready_ns=ready_ns, polled_ns=at(30), allowed_bytes=100)
        self.processes.append(soak.Process(len(self.processes) + 1, host, header, ends=[*ends]))
        return self.processes[-1]

    def fail(self, status=errno.ETIMEDOUT):
        for end in self.sender, self.receiver:
            change(end, status=-status, confirming_ns=0, confirmed_ns=0)
        return self

    def reset(self):
        self.receiver.reset_ns = at(19)
        return self.fail(errno.ECONNRESET)

    def restart_receiver(self):
        self.fail(errno.ECONNRESET)
        change(self.receiver, status=0, ended_ns=0)
        self.far.killed, self.far.header.polled_ns = True, at(19.8)
        return self.start(1, at(19.9))

    def breached(self):
        return {number for number, _ in soak.Checker(self.processes, self.flaps).breaches()}


def test_clean_close_reset_and_restart_breach_nothing():
    restarted = Records()
    restarted.restart_receiver()
    assert Records().breached() == Records().reset().breached() == restarted.breached() == set()


@pytest.mark.parametrize("record, values, guarantee", [
    ("into", {"wrong": 1}, 1),
    ("into", {"delivered": 6}, 1),
    ("sender", {"ended_ns": 0}, 1),
    ("into", {"delivered": 4}, 2),
    ("into", {"consumed": 4}, 2),
    ("sender", {"peer_process": 3}, 2),
    ("sender", {"confirmed_ns": at(19)}, 3),
    ("sender", {"status": -errno.EPROTO}, 4),
    ("receiver", {"reset_ns": at(21)}, 4),
])
def test_reset_excuses_no_breach(record, values, guarantee):
    records = Records().reset()
    change(getattr(records, record), **values)
    assert records.breached() == {guarantee}


def test_message_lost_before_a_clean_close_is_caught():
    records = Records()
    change(records.out, offered=6, accepted=6)
    assert records.breached() == {1, 3}


def test_paused_flow_may_have_received_more_than_it_delivered():
    records = Records().reset()
    change(records.into, delivered=3, consumed=3, drained=0)
    change(records.out, known_consumed=3)
    assert records.breached() == set()


def test_connection_that_a_restarted_peer_continues_is_caught():
    records = Records()
    records.restart_receiver().ends.append(soak.End(connection=7, process=3, ended_ns=at(21)))
    assert records.breached() == {2}


@pytest.mark.parametrize("spans, breached", [
    ([], {4}),
    ([(19, 21)], set()),
    ([(19.6, 19.9)], {4}),
    ([(19.6, 19.9), (19.6, 19.9)], {4}),
    ([(19.2, 19.5), (19.6, 19.9)], set()),
    ([(12, 15)], {4}),
    ([(20, 23)], {4}),
])
def test_only_long_and_recent_silence_of_either_end_explains_a_timeout(spans, breached):
    spans = [(at(since), at(until)) for since, until in spans]
    stalled, flapped, elsewhere = (Records().fail() for _ in range(3))
    stalled.near.stalls = flapped.flaps[1] = elsewhere.flaps[2] = spans
    assert stalled.breached() == flapped.breached() == breached
    assert elsewhere.breached() == {4}


def test_short_silence_explains_a_lost_last_confirmation():
    records = Records()
    change(records.sender, status=-errno.ECONNRESET, confirmed_ns=0)
    assert records.breached() == {4}
    records.flaps[0] = [(at(19.7), at(19.9))]
    assert records.breached() == set()


def test_memory_past_the_bound_is_caught():
    records = Records()
    records.far.header.grown_bytes = 101
    assert records.breached() == {5}
