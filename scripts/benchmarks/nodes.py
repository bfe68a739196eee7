"""What sharing costs a request, and what it costs the store."""

import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from harness import wait
from harness.fleet import Fleet, Node, policy
from harness.nginx import Nginx
from harness.redis import Redis

from . import BenchError, command
from .callgrind import Cost
from .cases import CASES
from .measure import profile_request
from .model import Case, Setup
from .report import hundredths
from .server import BARE, TIDEGATE

#: The most that sharing may add to the instructions of a local policy.
MOST_RATIO = 1.25
#: The most that a frozen store may add to the median latency.
MOST_LATENCY_RATIO = 1.25
#: The rounds run between requests, however many of those there are, so this leaves them out.
REQUEST_PATH = ("--toggle-collect=ngx_http_core_run_phases",)
#: A smaller pool lands in whatever gap the heap has, and freeing it then costs up to 50 more, by chance.
POOL = "request_pool_size 32k;"

KEYS = 5000
FLOOD = 300_000
LATENCY_RUNS, LATENCY_REQUESTS = 20, 500


@contextmanager
def servers() -> Iterator[tuple[Redis, Fleet]]:
    """A Redis, and a fleet without nodes."""
    with TemporaryDirectory(prefix="tidegate-bench.") as directory, ExitStack() as cleanup:
        redis = Redis(Path(directory))
        cleanup.callback(redis.stop)
        redis.start()

        def new_nginx() -> Nginx:
            nginx = Nginx(Path(mkdtemp(dir=directory)))
            cleanup.callback(nginx.stop)
            return nginx

        yield redis, Fleet(new_nginx)


def added(case: Case, profiler: tuple[str, ...], settings: str = "") -> tuple[Cost, Cost]:
    """What a policy adds to a request, alone and with a store that has these settings."""
    bare, ours = (replace(limiter, profiler=profiler) for limiter in (BARE, TIDEGATE))
    with servers() as (redis, _):
        local = replace(case.tidegate, http=POOL + case.tidegate.http)
        with_store = replace(local, http=f"tidegate_store {redis.url} {settings}; {local.http}")
        base = profile_request(case, bare, Setup(POOL), 2000, None)
        alone, shared = (profile_request(case, ours, it, 2000, None) - base for it in (local, with_store))
        if not redis.keys("head") or base.system_calls < 1:
            raise BenchError(f"{case.name}: no round reached the store, or callgrind saw no request")
        if not settings and not redis.keys("count"):
            raise BenchError(f"{case.name}: the store got no count")
    return alone, shared


def instructions() -> Iterator[str]:
    """Prints what a policy adds to a request, alone and shared. Yields the targets that are missed."""

    def show(name: str, alone: Cost, shared: Cost, calls: str = "") -> float:
        ratio = shared.instructions / alone.instructions
        print(
            f"{name:28}{alone.instructions:8,.0f}{shared.instructions:8,.0f}{ratio:7.2f}x{calls}", flush=True
        )
        return ratio

    print(f"{'Added to a request':28}{'alone':>8}{'shared':>8}{'ratio':>8}{'allocs':>8}{'syscalls':>10}")
    cases = [case for case in CASES if case.name in ("hot-address", "many-keys")]
    for case in cases:
        alone, shared = added(case, REQUEST_PATH)
        allocations, calls = hundredths(shared.allocations), hundredths(shared.system_calls)
        ratio = show(case.name, alone, shared, f"{allocations:8.2f}{calls:10.2f}")
        if ratio > MOST_RATIO or allocations > 0 or calls > 0:
            yield f"{case.name} misses the target of {MOST_RATIO}x, no allocation and no system call"
    # Also nginx's reading and waiting, which glibc makes dearer in the one worker that has the thread.
    show(f"{cases[0].name}, whole worker", *added(cases[0], (), "interval=10s"))


def latency() -> Iterator[str]:
    """Prints the latency of a node without a store and of ones with, taking turns."""
    http = policy("over 1000000 block;")
    with servers() as (live, fleet), servers() as (frozen, _):
        alone = fleet.add().nginx
        alone.start(http, workers=2)
        (sharing,), (stalled,) = (fleet.start(redis.url, http, size=1) for redis in (live, frozen))
        nodes = {"no store": alone, "a store": sharing.nginx, "a frozen store": stalled.nginx}
        times: dict[str, list[float]] = {name: [] for name in nodes}
        frozen.freeze()
        for _ in range(LATENCY_RUNS):
            for name, nginx in nodes.items():
                with nginx.connect() as connection:
                    for _ in range(LATENCY_REQUESTS):
                        began = time.perf_counter()
                        if connection.get().status != 200:
                            raise BenchError(f"a request failed with {name}")
                        times[name].append((time.perf_counter() - began) * 1e6)
        stalled.wait_for("down")
    print(f"\n{'Latency in µs, with':24}{'median':>8}{'99%':>8}")
    for name, taken in times.items():
        print(f"{name:24}{statistics.median(taken):8.0f}{statistics.quantiles(taken, n=100)[98]:8.0f}")
    if statistics.median(times["a frozen store"]) > MOST_LATENCY_RATIO * statistics.median(times["a store"]):
        yield "requests are slower while the store is frozen"


def work(redis: Redis) -> tuple[int, float]:
    """The commands that the store has run, those of scripts too, and the microseconds of CPU time."""
    seconds = sum(float(redis.info(f"used_cpu_{mode}")) for mode in ("user", "sys"))
    return int(redis.info("total_commands_processed")), seconds * 1e6


def send_to_each(nodes: list[Node], times: int) -> None:
    """Sends every key so many times to every node, and waits until they all know the sum."""
    for node in nodes:
        with node.nginx.connect() as connection:
            connection.pipeline(f"/?k={key}" for key in range(KEYS) for _ in range(times))
    before = None
    while (now := [node.store()["exchanges"] for node in nodes]) != before:
        before = now
        time.sleep(0.5)


def store_costs() -> None:
    """Prints what a key costs the store."""
    print(f"\n{'In the store, for':44}{'commands':>9}{'CPU µs':>8}{'bytes':>8}")
    for name, shared, size, times in (
        ("a key with 2 requests on 1 node", "on", 1, 2),
        ("a key with 2 requests on each of 3 nodes", "on", 3, 2),
        ("a key with 1 exact request", "exact", 1, 1),
        ("a key with 10 exact requests", "exact", 1, 10),
    ):
        with servers() as (redis, fleet):
            http = policy(f"shared {shared}; key arg:k; window 1h; over 100 block;")
            nodes = fleet.start(f"{redis.url} timeout=10s", http, size=size)
            memory, before = int(redis.info("used_memory")), work(redis)
            send_to_each(nodes, times)
            commands, cpu = ((after - start) / KEYS for after, start in zip(work(redis), before, strict=True))
            if nodes[-1].count(str(KEYS - 1)) != size * times:
                raise BenchError(f"{name}: the count is wrong")
            if inboxes := redis.keys("inbox"):
                redis("DEL", *inboxes)
            each = (int(redis.info("used_memory")) - memory) / KEYS
            print(f"{name:44}{commands:9.1f}{cpu:8.0f}{each:8.0f}", flush=True)


def flood() -> None:
    """Prints how much of a flood of new keys reaches the store, beside what an idle node sends."""
    with servers() as (redis, fleet):
        (node,) = fleet.start(redis.url, policy("key arg:k; over 100 block;"), size=1)
        print(f"\n{'One node':24}{'keys/s':>10}{'commands/s':>12}")
        for name, keys in (("idle", 0), ("in a flood of new keys", FLOOD)):
            (before, _), began = work(redis), time.monotonic()
            with node.nginx.connect() as connection:
                connection.pipeline(f"/?k={key}" for key in range(keys))
            wait.sleep_until(time.time() + 3 - (time.monotonic() - began))
            took, commands = time.monotonic() - began, work(redis)[0] - before
            print(f"{name:24}{keys / took:10,.0f}{commands / took:12,.0f}", flush=True)


def measure() -> list[str]:
    """Prints all of it, and returns the targets that are missed."""
    misses = [*instructions(), *latency()]
    store_costs()
    flood()
    return misses


if __name__ == "__main__":
    command.run(command.parser("--nodes", __doc__).parse_args(), measure)
