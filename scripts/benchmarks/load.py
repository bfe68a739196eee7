"""Requests a second and the 99th percentile of latency under wrk, beside limit_req, Lua and HAProxy."""

import json
import os
import statistics
import subprocess
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from pathlib import Path

from . import BenchError, command, native
from .client import exchange
from .model import Traffic

SCRIPT = Path(__file__).with_name("load.lua")
#: Room for a million keys in each limiter.
ZONE = "160m"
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


def wrk(port: int, keys: int, seconds: int, first: int) -> tuple[int, float, float]:
    """The requests made, their number a second, and p99 in ms. `first` is a place in the cycle of keys."""
    # With only two CPUs it shares one with a worker, which the idle class lets go first at once.
    placed = ["taskset", "-c", str(CPUS[-1]), "chrt", "--idle", "0"]
    load = ["wrk", "-t1", "-c32", f"-d{seconds}s", "-s", str(SCRIPT), f"http://127.0.0.1:{port}/"]
    printed = subprocess.check_output([*placed, *load, "--", str(keys), str(first)], text=True)
    run = json.loads(printed.splitlines()[-1])
    if run["errors"] or not run["requests"]:
        raise BenchError(f"{run['errors']} of {run['requests']} requests failed or were refused")
    return run["requests"], run["requests"] / run["microseconds"] * 1e6, run["p99"] / 1e3


def compare(scenario: Scenario, rounds: int, seconds: int) -> list[str]:
    """Prints the medians of interleaved runs, and returns the targets that were missed."""
    with ExitStack() as stack:
        unstarted = servers(scenario.limit, scenario.unit)
        running = {name: stack.enter_context(server) for name, server in unstarted.items()}
        ports = {name: server.port for name, server in running.items()}
        for server in running.values():
            pin(server)
        sent = dict.fromkeys(ports, 0)
        runs: dict[str, list[tuple[float, float]]] = {name: [] for name in ports}
        for turn in range(rounds):
            for name in list(ports)[:: -1 if turn % 2 else 1]:
                requests, rate, p99 = wrk(ports[name], scenario.keys, seconds, sent[name])
                sent[name] += requests
                runs[name].append((rate, p99))

    title = f"keys: {scenario.keys:,}"
    print(f"\n{title:18}{'requests/s':>12}{'lowest':>10}{'highest':>10}{'p99, ms':>10}{'keys seen':>12}")
    medians = {}
    for name, results in runs.items():
        rates, tails = zip(*results, strict=True)
        medians[name] = rate, p99 = statistics.median(rates), statistics.median(tails)
        seen = min(sent[name], scenario.keys)
        print(f"{name:18}{rate:12,.0f}{min(rates):10,.0f}{max(rates):10,.0f}{p99:10.2f}{seen:12,}")
    ours, theirs = medians["tidegate"], medians["limit_req"]
    missed = {"requests a second": ours[0] < theirs[0], "p99": ours[1] > theirs[1]}
    return [f"{title}: worse than limit_req in {what}" for what, is_missed in missed.items() if is_missed]


def main() -> None:
    """Reads the command line, and runs both scenarios."""
    parser = command.parser("--load", __doc__)
    parser.add_argument("--rounds", type=int, default=15, help="runs of each server (default: 15)")
    parser.add_argument("--seconds", type=int, default=3, help="the length of a run (default: 3)")
    arguments = parser.parse_args()
    if min(arguments.rounds, arguments.seconds) < 1:
        parser.error("--rounds and --seconds take a number from 1")
    if len(CPUS) < 2:
        parser.error("it needs a CPU for each of two workers")

    def measure() -> list[str]:
        check_that_they_limit()
        return [miss for each in SCENARIOS for miss in compare(each, arguments.rounds, arguments.seconds)]

    command.run(arguments, measure)


if __name__ == "__main__":
    main()
