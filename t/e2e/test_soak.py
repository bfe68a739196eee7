"""Workers that are killed and configs that are reloaded, under load. `--long` makes it 1,000 and 500."""

import os
import random
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import pytest

from harness import wait
from harness.http1 import Connection, request
from harness.nginx import FAULTS_MODULE
from harness.operating import LOCATIONS, Operator
from harness.processes import children, private_memory
from harness.sanitizer import DISTORTS_MEMORY, SANITIZED

WORKERS = 3
TRAP = "tidegate_policy trap { key path; match query = trap; scope all; over 0 block for=1d; }"
# Well within what the zone has room for.
MOST_HOLDS = 1000
# One is found while the config is read, and the other once the zone is open.
MISTAKES = [
    ("tidegate missing;", "unknown policy"),
    ("server { listen unix:missing/socket; }", r"bind\(\) to unix:missing/socket failed"),
]


class Load:
    """Clients that ask for paths which nothing should refuse, and now and then get one banned."""

    def __init__(self, port, query="", at_once=20):
        self.port, self.query, self.at_once = port, query, at_once
        self.banned = []
        self.answers = Counter()
        self.stopping = threading.Event()
        self._serials = count()

    def client(self, seed):
        chance, answers = random.Random(seed), Counter()
        while not self.stopping.is_set():
            # A worker that dies or retires takes its connections with it.
            with suppress(ConnectionError), Connection(self.port) as connection:
                if len(self.banned) < MOST_HOLDS:
                    path = f"/banned/{next(self._serials)}"
                    assert connection.get(f"{path}?trap").status == 429
                    self.banned.append(path)
                crowd = chance.choice([10, 1000, 10**9])
                paths = [f"/{chance.randrange(crowd)}{self.query}" for _ in range(20)]
                for at in range(0, len(paths), self.at_once):
                    answers += connection.pipeline(paths[at : at + self.at_once])
        return answers

    @contextmanager
    def running(self):
        with ThreadPoolExecutor() as pool:
            clients = [pool.submit(self.client, seed) for seed in range(WORKERS)]
            try:
                yield
            finally:
                self.stopping.set()
            self.answers = sum((client.result() for client in clients), Counter())


def counters(names, window="1h"):
    """Policies that count every request and refuse none, and the line that attaches them."""
    body = f"key path; window {window}; over 1000000 observe;"
    return "".join(f"tidegate_policy {name} {{ {body} }} tidegate {name};" for name in names)


def assert_sound(nginx, load):
    assert set(load.answers) == {200}
    assert load.banned
    for worker in nginx.workers():
        connection = nginx.connect_to(worker)
        assert connection.pipeline(load.banned) == {429: len(load.banned)}
        # A broken invariant is a panic, and so an alert in the log.
        assert connection.get("/", {"X-Tidegate-Fault": "audit"}).status == 200
    assert nginx.unexpected_alerts() == []
    assert "stuck" not in nginx.log()


def test_workers_killed_at_random_lose_no_ban_and_leave_the_table_sound(nginx, pytestconfig):
    kills, chance = 1000 if pytestconfig.getoption("long") else 40, random.Random(1)
    # With this many policies, a worker spends much of its time changing the table.
    http = f"tidegate_zone 1m; {TRAP} tidegate trap; {counters(f'c{n}' for n in range(30))}"
    operator, load = Operator(nginx), Load(nginx.port)
    nginx.start(http, LOCATIONS, workers=WORKERS, module=FAULTS_MODULE)
    nginx.allow("exited on signal 9")
    master = nginx.master()
    operator.ban("127.0.0.9")

    with load.running():
        for killed in range(1, kills + 1):
            load.stopping.wait(chance.uniform(0, 0.02))
            if chance.random() < 0.2:
                with Connection(nginx.port) as connection:
                    connection.send(request("/", {"X-Tidegate-Fault": "kill-locked"}))
            else:
                os.kill(chance.choice(children(master)), signal.SIGKILL)
            started = WORKERS + killed
            wait.until(lambda n=started: nginx.log().count("start worker process ") == n, "a new worker")

    assert_sound(nginx, load)
    assert nginx.get(source="127.0.0.9").status == 429


def test_reloads_leave_nothing_behind_in_the_master_or_the_zone(nginx, redis, pytestconfig, record_property):
    reloads, chance = 500 if pytestconfig.getoption("long") else 12, random.Random(2)
    # One by one: twenty delays in a row outlast a worker, and a batch that is cut short goes unchecked.
    operator, load = Operator(nginx), Load(nginx.port, "?slow", at_once=1)
    (nginx.dir / "list").write_text("".join(f"10.{n >> 8}.{n & 255}.1\n" for n in range(5000)))

    def config(turn):
        """Some policies are renamed each time and the others edited. The list shows up a leaked config."""
        names = [f"c{n}-{turn * (n % 2)}" for n in range(20)]
        return f"""
            tidegate_zone 1m; {TRAP} {counters(names, f"{3600 + turn}s fixed")}
            tidegate_policy slow {{ match query = slow; match ip !in list; over 0 delay {5 + turn % 2}ms; }}
            tidegate_store {redis.url} interval=20ms;
            tidegate_policy exact {{ match query = slow; shared exact; window 1s; over 9000 observe; }}
            tidegate trap slow exact;
        """

    def reload(turn):
        if turn % 4 == 1:
            mistake, error = chance.choice(MISTAKES)
            nginx.fail_to_reload(error, http=config(-turn) + mistake)
        nginx.reload(http=config(turn))
        # 3,000 records of policies that are about to go, so that a dozen turns more than fill the zone.
        with nginx.connect() as connection:
            assert connection.pipeline(f"/{n}" for n in range(150)) == {200: 150}

    nginx.start(config(0), LOCATIONS, workers=2, module=FAULTS_MODULE)
    master = nginx.master()
    maps = Path(f"/proc/{master}/maps")
    with load.running():
        for turn in range(1, 4):
            reload(turn)
        memory, mappings = private_memory(master), maps.read_text().count("\n")
        for turn in range(4, 4 + reloads):
            reload(turn)

    growth, more_mappings = private_memory(master) - memory, maps.read_text().count("\n") - mappings
    assert_sound(nginx, load)
    assert "evalsha" in redis.text("INFO", "commandstats")
    # What retired policies left was reclaimed, or live records would have had to make way.
    metrics = operator.metrics()
    assert metrics['evictions_total{kind="key"}'] == metrics['evictions_total{kind="hold"}'] == 0

    if SANITIZED:
        pytest.skip(DISTORTS_MEMORY)
    record_property("growth", growth)
    assert growth <= 512 << 10
    assert more_mappings <= 2
