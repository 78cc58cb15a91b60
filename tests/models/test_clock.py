"""Event time on one machine, with this machine's clocks under the test's control."""

import numpy as np
import pytest

from subflock.models.stream import clock as clocks
from subflock.models.stream.clock import EventClock, StampSorter
from subflock.models.stream.windowing import Windowing

SECOND, NOW = 1_000_000, 1_800_000_000
DAY, DECADE = 86_400, 3650 * 86_400
ONE, BOTH = frozenset("a"), frozenset("ab")


class World:
    """Takes and gives seconds."""

    def __init__(self):
        self.now = NOW
        self.clock = None

    def send(self, times, partition="a", busy=ONE, takes=0.01):
        self.now += takes
        self.clock.observe(partition, (np.array(times) * SECOND).astype(np.int64), busy, None)
        return self.wait(0, busy)

    def wait(self, seconds, busy=frozenset()):
        self.now += seconds
        self.clock.settle(busy, None, seconds)
        return self.clock.time / SECOND


@pytest.fixture
def world(monkeypatch):
    world = World()
    monkeypatch.setattr(clocks, "monotonic", lambda: world.now)
    monkeypatch.setattr(clocks, "wall_time", lambda: round(world.now * SECOND))
    world.clock = EventClock(Windowing(60 * SECOND, 60 * SECOND, 5 * SECOND))
    return world


def test_the_slowest_busy_partition_holds_time_back_and_silence_moves_it_on(world):
    world.send(np.repeat(np.arange(100, 901), 64), "a", BOTH)
    assert world.send([100] * 64, "b", BOTH) == 100
    assert world.wait(0, ONE) == 900
    assert world.wait(2) == 902


@pytest.mark.parametrize("rows", [1, 1000])
def test_silence_does_not_vouch_for_a_partition_of_the_future(world, rows):
    world.send([500] * 20, "a", BOTH)
    world.send([NOW + DECADE] * rows, "b", BOTH)
    assert world.wait(10) == 510


def test_a_gap_in_a_backlog_is_believed_once_nothing_has_contradicted_it(world):
    world.send([500] * 100)
    assert world.send([500 + DAY] * 100, takes=1) == 500
    assert world.send([501], takes=3) == 501
    assert world.send([500 + DAY] * 100, takes=3) == 501
    assert world.send([500 + DAY] * 100, takes=3) == 500 + DAY


@pytest.mark.parametrize("ahead", [30, 90, DAY, DECADE])
def test_a_live_stream_never_follows_a_fast_clock_however_long_it_is_alone(world, ahead):
    world.send([NOW] * 100)
    for _ in range(200):
        assert world.send([world.now + ahead] * 100, takes=1) <= world.now + 5


def test_a_simulation_may_run_on_into_the_future(world):
    for minute in range(10):
        time = world.send([NOW + 60 * minute] * 100)
    assert time == NOW + 540


def test_a_clock_that_has_stopped_does_not_stop_time(world):
    for second in range(400):
        time = world.send([1000, 1000 + second] * 40, takes=1)
    assert time == 1399


def test_stamps_are_released_in_order_once_no_earlier_one_has_come_for_a_while(world):
    sorter = StampSorter()
    sorter.add(np.array([9, 3, 6]))
    assert not len(sorter.release(2, floor=0))
    world.now += 3
    sorter.add(np.array([7, -1]))
    assert sorter.release(2, floor=0).tolist() == [3, 6]
    assert sorter.release(0, floor=0).tolist() == [-1, 7, 9]
