"""Requests a second and the 99th percentile of latency under wrk, beside limit_req, Lua and HAProxy."""

import json
import math
import os
import statistics
import subprocess
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import BenchError, command, native
from .client import exchange
from .model import Traffic

SCRIPT = Path(__file__).with_name("load.lua")
#: Room for a million keys in each limiter.
ZONE = "160m"
SURVEY_SECONDS = 3
#: Of runs of a second, which together are enough to visit a million keys.
PAIRS = 16
CPUS = sorted(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Scenario:
    """A number of keys, under a limit that none of them reaches."""

    keys: int
    limit: int
    #: The limit's period, `s` or `m`.
    unit: str


SCENARIOS = (Scenario(1, 1_000_000, "s"), Scenario(1_000_000, 100, "m"))


def servers(limit: int, unit: str) -> dict[str, AbstractContextManager[native.Running]]:
    """Each counts by the header X-Key. None is started yet."""
    policy = f"tidegate_policy p {{ key header:x-key; window 1{unit}; over {limit} block; }}"
    limit_req = f"""
        limit_req_zone $http_x_key zone=z:{ZONE} rate={limit}r/{unit};
        limit_req zone=z burst={limit} nodelay;
        limit_req_status 429;
    """
    load_lua = "".join(f"load_module {module};" for module in os.environ["LUA_MODULES"].split())
    lua = f"""
        lua_shared_dict counts {ZONE};
        access_by_lua_block {{
            local count = ngx.shared.counts:incr(ngx.var.http_x_key, 1, 0, {60 if unit == "m" else 1})
            if count > {limit} then return ngx.exit(429) end
        }}
    """
    haproxy = (
        f"stick-table type string len 16 size 2m expire 1{unit} store http_req_rate(1{unit})",
        "http-request track-sc0 req.hdr(x-key)",
        f"http-request deny deny_status 429 if {{ sc_http_req_rate(0) gt {limit} }}",
    )
    return {
        "bare nginx": native.nginx("", ""),
        "tidegate": native.nginx(native.LOAD_TIDEGATE, f"tidegate_zone {ZONE}; {policy} tidegate p;"),
        "limit_req": native.nginx("", limit_req),
        "Lua shared dict": native.nginx(load_lua, lua),
        "bare HAProxy": native.haproxy(()),
        "HAProxy": native.haproxy(haproxy),
    }


def check_that_they_limit() -> None:
    """The measured requests all pass, as they would if a limiter did nothing."""
    for name, server in servers(2, "m").items():
        with server as running:
            requests = [Traffic(headers=(f"X-Key: {key}",)).request(0) for key in "aaaaab"]
            *_, over, other = (response.status for response in exchange(running.port, requests))
        if (over, other) != (200 if name.startswith("bare") else 429, 200):
            raise BenchError(f"{name} answers {over} to a key over its limit, and {other} to a new one")


def pin(server: native.Running) -> None:
    """Gives each of the server's two workers or threads a CPU of its own.

    Two on one CPU take turns, and p99 is then the length of a time slice, whatever they do in it.
    """
    for worker, cpu in zip(server.workers(2), CPUS, strict=False):
        os.sched_setaffinity(worker, [cpu])


@dataclass(frozen=True)
class Run:
    """What wrk saw."""

    rate: float
    #: In ms.
    p99: float


@dataclass
class Target:
    """A running server, and how far it has come in its cycle of keys."""

    port: int
    keys: int
    sent: int = 0

    def run(self, seconds: int) -> Run:
        """Has wrk go on with the next keys."""
        # With only two CPUs it shares one with a worker, which the idle class lets go first at once.
        placed = ["taskset", "-c", str(CPUS[-1]), "chrt", "--idle", "0"]
        load = ["wrk", "-t1", "-c32", f"-d{seconds}s", "-s", str(SCRIPT), f"http://127.0.0.1:{self.port}/"]
        printed = subprocess.check_output([*placed, *load, "--", str(self.keys), str(self.sent)], text=True)
        run = json.loads(printed.splitlines()[-1])
        if run["errors"] or not run["requests"]:
            raise BenchError(f"{run['errors']} of {run['requests']} requests failed or were refused")
        self.sent += run["requests"]
        return Run(run["requests"] / run["microseconds"] * 1e6, run["p99"] / 1e3)


def interleave(targets: dict[str, Target], rounds: int, seconds: int) -> dict[str, list[Run]]:
    """Runs each in every round, in an order that is reversed each time."""
    runs: dict[str, list[Run]] = {name: [] for name in targets}
    for turn in range(rounds):
        for name in list(targets)[:: -1 if turn % 2 else 1]:
            runs[name].append(targets[name].run(seconds))
    return runs


@contextmanager
def started(scenario: Scenario, only: tuple[str, ...] = ()) -> Iterator[dict[str, Target]]:
    """These servers, or all of them, for the length of the block."""
    unstarted = servers(scenario.limit, scenario.unit)
    with ExitStack() as stack:
        targets = {}
        for name in only or unstarted:
            server = stack.enter_context(unstarted[name])
            pin(server)
            targets[name] = Target(server.port, scenario.keys)
        yield targets


def survey(scenario: Scenario, rounds: int) -> None:
    """Prints the medians of all servers."""
    title = f"keys: {scenario.keys:,}"
    print(f"\n{title:18}{'requests/s':>12}{'lowest':>10}{'highest':>10}{'p99, ms':>10}{'keys seen':>12}")
    with started(scenario) as targets:
        for name, runs in interleave(targets, rounds, SURVEY_SECONDS).items():
            rates = [run.rate for run in runs]
            spread = f"{statistics.median(rates):12,.0f}{min(rates):10,.0f}{max(rates):10,.0f}"
            p99 = statistics.median(run.p99 for run in runs)
            print(f"{name:18}{spread}{p99:10.2f}{min(targets[name].sent, scenario.keys):12,}", flush=True)


def mean_ratio(name: str, ratios: list[float]) -> float:
    """Prints the geometric mean with two standard errors, and returns it."""
    mean = statistics.geometric_mean(ratios)
    error = 2 * statistics.stdev(ratios) / math.sqrt(len(ratios))
    print(f"tidegate / limit_req, {name}: {mean:.3f} ± {error:.3f}", flush=True)
    return mean


def duel(scenario: Scenario, starts: int) -> Iterator[str]:
    """Prints how tidegate compares with limit_req, and yields the targets that are missed.

    Runs differ by more than the limiters do, so it takes many short ones, each beside the other's.
    Both are started afresh now and then, so that no process's luck counts for all of them.
    """
    rates, tails = [], []
    for _ in range(starts):
        with started(scenario, ("tidegate", "limit_req")) as targets:
            pairs = list(zip(*interleave(targets, PAIRS, 1).values(), strict=True))
        rates.append(statistics.geometric_mean(ours.rate / theirs.rate for ours, theirs in pairs))
        tails.append(statistics.geometric_mean(ours.p99 / theirs.p99 for ours, theirs in pairs))
    if mean_ratio("requests a second", rates) < 1:
        yield f"keys: {scenario.keys:,}: tidegate serves fewer requests a second than limit_req"
    if mean_ratio("p99", tails) > 1:
        yield f"keys: {scenario.keys:,}: tidegate's p99 is above limit_req's"


def main() -> None:
    """Reads the command line, and runs both scenarios."""
    parser = command.parser("--load", __doc__)
    parser.add_argument("--rounds", type=int, default=5, help="runs of each server (default: 5)")
    parser.add_argument("--starts", type=int, default=10, help=f"of {PAIRS} paired runs each (default: 10)")
    arguments = parser.parse_args()
    if arguments.rounds < 1 or arguments.starts < 2:
        parser.error("--rounds takes a number from 1, and --starts one from 2")
    if len(CPUS) < 2:
        parser.error("it needs a CPU for each of two workers")

    def measure() -> Iterator[str]:
        check_that_they_limit()
        for scenario in SCENARIOS:
            survey(scenario, arguments.rounds)
            yield from duel(scenario, arguments.starts)

    command.run(arguments, measure)


if __name__ == "__main__":
    main()
