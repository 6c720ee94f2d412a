import os
import sys
from pathlib import Path
from threading import Thread
from unittest.mock import Mock

import pytest
import torch

from wayfan.training import threads

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cores are watched only on Linux")


@pytest.mark.parametrize(
    ("variables", "count", "is_watched"),
    [
        ({}, 3, True),
        ({"OMP_NUM_THREADS": "8"}, 8, True),
        ({"OMP_WAIT_POLICY": "ACTIVE"}, 3, False),
        ({"GOMP_SPINCOUNT": "10"}, 3, False),
    ],
)
def test_threads_keep_to_the_quota_unless_the_user_has_chosen(variables, count, is_watched, monkeypatch):
    counts = [8]
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(torch, "get_num_threads", lambda: counts[-1])
    monkeypatch.setattr(torch, "set_num_threads", counts.append)
    monkeypatch.setattr(threads, "usable_cores", lambda: 3)
    monkeypatch.setattr(threads, "Thread", Mock())
    threads.share_cores.__wrapped__()
    assert counts[-1] == count
    assert threads.Thread.called == is_watched


def test_a_machine_is_busy_when_it_has_too_few_cores_left():
    assert threads._is_busy(len(os.sched_getaffinity(0)) + 2)
    assert not threads._is_busy(0)


def test_openmp_has_more_threads_than_cores_while_the_machine_is_busy(monkeypatch):
    before = set(Path("/proc/self/task").iterdir())
    teams = []
    monkeypatch.setattr(threads, "_is_busy", lambda _: teams.append(set(Path("/proc/self/task").iterdir()) - before))
    owner = Thread(target=threads._own_sleeping_team, args=[2])
    owner.start()
    owner.join()
    assert len(teams[0]) > len(os.sched_getaffinity(0))
