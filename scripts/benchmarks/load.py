"""Requests a second and the 99th percentile of latency under wrk, beside limit_req, Lua and HAProxy."""

import json
import math
import os
import statistics
import subprocess
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from pathlib import Path

from . import BenchError, command, native
from .client import exchange
from .model import Traffic

SCRIPT = Path(__file__).with_name("load.lua")
#: Room for a million keys in each limiter.
ZONE = "160m"
SURVEY_SECONDS = 3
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


def survey(title: str, targets: dict[str, Target], rounds: int) -> None:
    """Prints the medians of all servers."""
    print(f"\n{title:18}{'requests/s':>12}{'lowest':>10}{'highest':>10}{'p99, ms':>10}{'keys seen':>12}")
    for name, runs in interleave(targets, rounds, SURVEY_SECONDS).items():
        rates = [run.rate for run in runs]
        spread = f"{statistics.median(rates):12,.0f}{min(rates):10,.0f}{max(rates):10,.0f}"
        seen = min(targets[name].sent, targets[name].keys)
        print(f"{name:18}{spread}{statistics.median(run.p99 for run in runs):10.2f}{seen:12,}", flush=True)


def mean_ratio(name: str, ratios: list[float]) -> float:
    """Prints the geometric mean with two standard errors, and returns it."""
    logs = [math.log(ratio) for ratio in ratios]
    mean = math.exp(statistics.mean(logs))
    error = 2 * mean * statistics.stdev(logs) / math.sqrt(len(logs))
    print(f"tidegate / limit_req in {len(logs)} pairs, {name}: {mean:.3f} ± {error:.3f}", flush=True)
    return mean


def duel(title: str, targets: dict[str, Target], pairs: int) -> Iterator[str]:
    """Yields the targets that are missed.

    Runs differ by more than the limiters do, so it takes many short ones, each beside the other's.
    """
    runs = interleave({name: targets[name] for name in ("tidegate", "limit_req")}, pairs, 1)
    paired = list(zip(*runs.values(), strict=True))
    if mean_ratio("requests a second", [ours.rate / theirs.rate for ours, theirs in paired]) < 1:
        yield f"{title}: worse than limit_req in requests a second"
    if mean_ratio("p99", [ours.p99 / theirs.p99 for ours, theirs in paired]) > 1:
        yield f"{title}: worse than limit_req in p99"


def compare(scenario: Scenario, rounds: int, pairs: int) -> Iterator[str]:
    """Prints a scenario's figures, and yields the targets that are missed."""
    with ExitStack() as stack:
        targets = {}
        for name, unstarted in servers(scenario.limit, scenario.unit).items():
            server = stack.enter_context(unstarted)
            pin(server)
            targets[name] = Target(server.port, scenario.keys)
        title = f"keys: {scenario.keys:,}"
        survey(title, targets, rounds)
        yield from duel(title, targets, pairs)


def main() -> None:
    """Reads the command line, and runs both scenarios."""
    parser = command.parser("--load", __doc__)
    parser.add_argument("--rounds", type=int, default=5, help="runs of each server (default: 5)")
    parser.add_argument("--pairs", type=int, default=150, help="more runs beside limit_req (default: 150)")
    arguments = parser.parse_args()
    if arguments.rounds < 1 or arguments.pairs < 2:
        parser.error("--rounds takes a number from 1, and --pairs one from 2")
    if len(CPUS) < 2:
        parser.error("it needs a CPU for each of two workers")

    def measure() -> list[str]:
        check_that_they_limit()
        return [miss for each in SCENARIOS for miss in compare(each, arguments.rounds, arguments.pairs)]

    command.run(arguments, measure)


if __name__ == "__main__":
    main()
