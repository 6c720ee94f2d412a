"""A lease's timing, on a clock that the test turns. Rounds last 100 s and a step 1 s."""

from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from wayfan.training.distributed.gavel.job import Job
from wayfan.training.distributed.gavel.lease import GavelLease
from wayfan.training.distributed.gavel.scheduler import Grant


class Rounds:
    """Replies as the scheduler does. The job keeps its place for the first `kept` rounds."""

    def __init__(self, now, first, kept=1, size=1):
        self.now, self.calls, self._first, self._kept, self._size = now, [], iter(first), kept, size
        self.lease = GavelLease(Job(1, 0, "", Path("log")), self, 1000, lambda: self.now)
        self.lease.acquire()

    def init_job(self):
        return next(self._first)

    def update_lease(self, steps, duration, held):
        self.calls.append(self.now)
        left = 100 - self.now % 100
        if self.now // 100 + 1 < self._kept:
            return Grant(held.max_steps, duration + left + 100)
        if self._size == 1:
            return Grant(held.max_steps, duration + left)
        return Grant(steps + int(left * steps / duration), 1e9)

    def train(self):
        while not self.lease.forbids_step():
            self.lease.count_step()
            self.now += 1
        return self.now

    def validate(self):
        while not self.lease.is_out_of_time():
            self.now += 1
        return self.now


def test_an_extended_lease_is_renewed_once_in_each_round():
    rounds = Rounds(0, [Grant(1000, 100)], kept=3)
    assert (rounds.train(), rounds.calls) == (300, [75, 175, 275])


def test_a_slow_start_does_not_push_the_renewal_past_the_round():
    rounds = Rounds(20, [Grant(1000, 80)], kept=2)
    rounds.now += 30
    assert (rounds.train(), [call // 100 for call in rounds.calls]) == (200, [0, 1])


def test_an_early_launch_is_renewed_in_its_own_round():
    rounds = Rounds(90, [Grant(1000, 100, extra_time=10)], kept=2)
    assert (rounds.train(), rounds.calls) == (200, [175])


def test_a_long_validation_keeps_renewing():
    rounds = Rounds(0, [Grant(1000, 100)], kept=2)
    assert (rounds.validate(), rounds.calls) == (200, [75, 175])


def test_a_lease_in_steps_still_ends_a_validation_before_sigkill():
    assert Rounds(0, [Grant(1000, 100)], size=2).train() == 100
    assert 100 < Rounds(0, [Grant(1000, 100)], size=2).validate() < 160


@pytest.mark.parametrize(
    ("total", "steps_in_launch", "failures"),
    [
        (1000, [400, *[0] * 30, 599, 1, *[0] * 40], 0),  # long validations in the middle and at the end
        (20, [10, 0, 0, 10, *[0] * 20], 4),  # more launches than steps
    ],
)
def test_launches_with_no_step_neither_drop_nor_complete_the_job(total, steps_in_launch, failures):
    left = to_go = total
    outcomes = ""
    for round_id, steps in enumerate([*steps_in_launch, 0]):
        job = Job(1, round_id % 3, "", Path(f"round={round_id}/worker={round_id % 3}.log"), round_id)
        lease = GavelLease(job, SimpleNamespace(init_job=partial(Grant, left, 100)), total)
        assert left > 0
        lease.acquire()
        for _ in range(steps):
            lease.count_step()
        to_go -= steps
        lease.note_saved(to_go) if round_id < len(steps_in_launch) else lease.note_complete()
        reported = int(job.log_path.read_text().rpartition("[STEPS]")[2].split()[0])
        left -= reported
        outcomes += "." if reported else "F"
    assert left == 0
    assert "F" * (failures + 1) not in outcomes


def test_steps_with_no_time_are_asked_for_again():
    assert Rounds(0, [Grant(1000, 0), Grant(1000, 100)]).train() == 100
    assert not Rounds(0, [Grant()]).lease.is_granted


def test_a_lease_that_ran_out_during_the_start_still_takes_a_step():
    rounds = Rounds(0, [Grant(1, 5)])
    rounds.now += 10
    assert rounds.train() == 11
