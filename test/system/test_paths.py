"""The shipped recipes keep their rate on emulated paths. doc/paths.md has the real targets.

The rates are low and the margins wide, so that these hold when sanitized on a loaded machine.
"""

import pytest

from benchmarks.flows import Flow, measure
from benchmarks.networks import Emulated

RATE = 20e6

pytestmark = pytest.mark.usefixtures("emulation")


def shares(path, begin, end, flows=(Flow("weft"),)):
    """Each flow's goodput between two times, as a part of the path's rate."""
    result = measure(path, flows, end)
    assert not result.failures
    return [goodput / path.rate for goodput in result.goodput(begin, end)]


def test_jitter_is_not_taken_for_a_queue():
    assert shares(Emulated(RATE, rtt=0.004, jitter=0.008, queue=100e3), 2, 4)[0] > 0.4


def test_random_loss_is_not_taken_for_congestion():
    assert shares(Emulated(2 * RATE, rtt=0.04, jitter=0.002, loss=0.01), 2, 4.5)[0] > 0.4


def test_the_rate_recovers_after_the_round_trip_doubles():
    assert shares(Emulated(RATE, rtt=0.04, step=1, later_rtt=0.08), 4, 6)[0] > 0.4


def test_weft_and_cubic_do_not_starve_each_other():
    path = Emulated(RATE, rtt=0.02, queue=125e3)
    weft, cubic = shares(path, 3, 7, [Flow("weft", 0.5), Flow("cubic")])
    assert weft > 0.15
    assert cubic > 0.03
