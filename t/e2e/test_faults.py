"""Panics, and workers that die or stall while they hold the zone's locks. These use the faults build."""

import os
import signal
import time

import pytest

from harness import wait
from harness.http1 import request
from harness.nginx import FAULTS_MODULE
from harness.processes import is_stopped

POLICY = "tidegate_policy p { key path; window 1h; over 3 block for=1h; } tidegate p;"


def fault(name):
    return {"X-Tidegate-Fault": name}


@pytest.fixture
def faulty(nginx):
    """Three workers that can be told to fail, with one key held."""
    nginx.start(POLICY, workers=3, module=FAULTS_MODULE)
    assert nginx.statuses(4, "/held") == [200, 200, 200, 429]
    return nginx


def assert_every_worker_enforces(nginx):
    wait.until(lambda: len(nginx.workers()) == 3, "three workers")
    for worker in nginx.workers():
        connection = nginx.connect_to(worker)
        assert connection.get("/held").status == 429
        # Enough keys to need every lock.
        keys = [f"/{time.monotonic_ns()}/{n}" for n in range(500)]
        assert connection.pipeline(keys * 4) == {200: 1500, 429: 500}


def kill_with_locks_held(nginx):
    victim = nginx.workers()[0]
    nginx.allow(f"{victim} exited on signal 9")
    with pytest.raises(ConnectionError):
        nginx.connect_to(victim).get("/", fault("kill-locked"))
    wait.until(lambda: victim not in nginx.workers(), "nginx to notice")


def test_the_released_module_ignores_the_fault_header(nginx):
    nginx.start(POLICY)
    names = ["panic", "panic-locked", "kill-locked", "panic"]
    assert [nginx.get("/", fault(name)).status for name in names] == [200, 200, 200, 429]


@pytest.mark.parametrize("name", ["panic", "panic-locked"])
def test_a_panic_is_logged_and_lets_the_request_through(faulty, name):
    faulty.allow("tidegate: panic")
    workers = faulty.workers()

    assert faulty.get("/held", fault(name)).status == 200

    (line,) = (line for line in faulty.log().splitlines() if "tidegate: panic" in line)
    assert "[alert]" in line
    assert_every_worker_enforces(faulty)
    assert faulty.workers() == workers


def test_a_worker_killed_with_locks_held_stops_no_other(faulty):
    for _ in range(3):
        kill_with_locks_held(faulty)
        assert_every_worker_enforces(faulty)


def test_a_dead_workers_locks_do_not_outlast_a_reload(faulty):
    kill_with_locks_held(faulty)
    wait.until(lambda: len(faulty.workers()) == 3, "its replacement")
    faulty.reload()
    assert_every_worker_enforces(faulty)


@pytest.mark.parametrize("ending", [signal.SIGCONT, signal.SIGKILL], ids=["resumed", "killed"])
def test_requests_pass_while_a_locks_owner_is_stuck_and_count_again_afterwards(faulty, ending):
    stuck, *others = faulty.workers()
    bystanders = [faulty.connect_to(worker) for worker in others]
    trigger = faulty.connect_to(stuck)

    trigger.send(request("/", fault("stop-locked")))
    try:
        wait.until(lambda: is_stopped(stuck), "the worker to stop")
        # A wait for each request, or for each lock, would run past the deadline.
        deadline = time.monotonic() + wait.DEADLINE
        for n in range(200):
            for connection in bystanders:
                assert connection.get(f"/{n % 50}").status == 200
            assert time.monotonic() < deadline
    finally:
        os.kill(stuck, ending)

    if ending == signal.SIGCONT:
        assert trigger.read().status == 200
    else:
        faulty.allow(f"{stuck} exited on signal 9")
        wait.until(lambda: stuck not in faulty.workers(), "nginx to notice")
    for connection in bystanders:
        wait.until(lambda c=connection: c.get("/held").status == 429, "the hold to apply again")
    assert_every_worker_enforces(faulty)
