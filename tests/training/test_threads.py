import os
import subprocess
import sys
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


# Prints the CPU time that OpenMP's own threads take for 100 pauses between operations: idle, busy, and idle again
SPINNING = """
import time, torch
from wayfan.training import threads

def is_busy(_):
    time.sleep(0.01)
    return busy

busy = False
threads._is_busy = is_busy
threads.share_cores()
numbers = torch.zeros(100_000)
for busy in (False, True, False):
    time.sleep(1)
    began = time.process_time() - time.thread_time()
    for _ in range(100):
        numbers += 1
        time.sleep(0.005)
    print(time.process_time() - time.thread_time() - began)
"""


def test_threads_spin_only_while_the_machine_is_idle():
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("one core")
    environment = {name: value for name, value in os.environ.items() if name not in threads.WAIT_VARIABLES}
    printed = subprocess.check_output([sys.executable, "-c", SPINNING], env=environment | {"OMP_NUM_THREADS": "2"})
    idle, busy, idle_again = map(float, printed.split())
    assert busy < min(idle, idle_again) / 2
