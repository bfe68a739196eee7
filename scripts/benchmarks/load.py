"""Requests a second and the 99th percentile of latency under wrk, beside limit_req, Lua and HAProxy."""

import itertools
import math
import os
import random
import statistics
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace

from . import BenchError, command, native, wrk
from .client import exchange
from .model import Traffic

#: Room for a million keys in each limiter.
ZONE = "160m"
#: A second limit_req. How far it is from the first shows what the method can tell apart.
CONTROL = "limit_req again"


@dataclass(frozen=True)
class Scenario:
    """A number of keys, under a limit that none of them reaches."""

    keys: int
    limit: int
    #: The limit's period, `s` or `m`.
    unit: str
    #: For the figures of all servers, and for the ratios. Six starts have three servers in every order.
    survey_starts: int
    duel_starts: int
    #: Of load on each server after a start.
    seconds: int = 1


SCENARIOS = (
    Scenario(1, 1_000_000, "s", survey_starts=9, duel_starts=204),
    Scenario(1_000_000, 100, "m", survey_starts=3, duel_starts=6),
)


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
        CONTROL: native.nginx("", limit_req),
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


def runs_of(names: Sequence[str], scenario: Scenario, starts: int) -> dict[str, list[wrk.Run]]:
    """A run of each server for each start.

    A process's luck, such as where its memory lies, lasts as long as it does and is worth as much as the
    limiters differ by. So all are started afresh many times, and in a new order.
    """
    orders = list(itertools.permutations(names))
    random.Random(0).shuffle(orders)
    runs: dict[str, list[wrk.Run]] = {name: [] for name in names}
    for order in itertools.islice(itertools.cycle(orders), starts):
        unstarted = servers(scenario.limit, scenario.unit)
        with ExitStack() as stack:
            running = {name: stack.enter_context(unstarted[name]) for name in order}
            for name, run in wrk.take_turns(running, scenario.keys, scenario.seconds).items():
                runs[name].append(run)
    return runs


def long_enough(scenario: Scenario) -> Scenario:
    """With time for the slowest server to see every key, though it slows down as its table fills."""
    trial = runs_of(list(servers(scenario.limit, scenario.unit)), scenario, starts=1)
    slowest = min(run.rate for [run] in trial.values())
    return replace(scenario, seconds=math.ceil(1.3 * scenario.keys / slowest))


def survey(scenario: Scenario) -> None:
    """Prints the medians of all servers."""
    title = f"keys: {scenario.keys:,}"
    print(f"\n{title:18}{'requests/s':>12}{'p99, ms':>10}{'keys seen':>12}")
    names = [name for name in servers(scenario.limit, scenario.unit) if name != CONTROL]
    for name, runs in runs_of(names, scenario, scenario.survey_starts).items():
        rate = statistics.median(run.rate for run in runs)
        p99 = statistics.median(run.p99 for run in runs)
        seen = min(run.keys for run in runs)
        print(f"{name:18}{rate:12,.0f}{p99:10.3f}{seen:12,}", flush=True)


@dataclass(frozen=True)
class Ratio:
    """The median over all starts, and the bounds of its 95% confidence interval."""

    low: float
    median: float
    high: float

    @classmethod
    def of(cls, ours: Sequence[float], theirs: Sequence[float]) -> "Ratio":
        """A mean would follow the few runs in which the machine stalls, which multiplies their p99."""
        ratios = sorted(a / b for a, b in zip(ours, theirs, strict=True))
        outside = max(0, math.floor(len(ratios) / 2 - math.sqrt(len(ratios))) - 1)
        return cls(ratios[outside], statistics.median(ratios), ratios[-1 - outside])

    def __str__(self) -> str:
        return f"{self.median:.4f} ({self.low:.4f} to {self.high:.4f})"


def duel(scenario: Scenario) -> Iterator[str]:
    """Prints how tidegate and the control compare with limit_req, and yields the targets that are missed."""
    title = f"keys: {scenario.keys:,}"
    runs = runs_of(("tidegate", "limit_req", CONTROL), scenario, scenario.duel_starts)
    if any(run.keys < scenario.keys for each in runs.values() for run in each):
        yield f"{title}: the machine was too slow to send them all"
    for measure, field, better in (("requests a second", "rate", 1), ("p99", "p99", -1)):
        figures = {name: [getattr(run, field) for run in each] for name, each in runs.items()}
        ours, control = (Ratio.of(figures[name], figures["limit_req"]) for name in ("tidegate", CONTROL))
        print(f"{measure} / limit_req's: tidegate {ours}, {CONTROL} {control}", flush=True)
        lead = better * (ours.median - 1)
        if lead < 0:
            yield f"{title}: tidegate is behind limit_req in {measure}"
        elif lead < max(control.low - 1, 1 - control.high):
            yield f"{title}: in {measure}, limit_req is further from itself than from tidegate"


def main() -> None:
    """Reads the command line, and runs the scenarios."""
    parser = command.parser("--load", __doc__)
    sizes = [scenario.keys for scenario in SCENARIOS]
    parser.add_argument("--keys", type=int, choices=sizes, help="runs only the scenario with so many keys")
    parser.add_argument("--starts", type=int, help="for the ratios; four times as many halve their intervals")
    arguments = parser.parse_args()
    if arguments.starts is not None and (arguments.starts < 1 or arguments.starts % 6):
        parser.error("--starts takes a positive multiple of 6, to have three servers in every order")
    if len(wrk.CPUS) < 2:
        parser.error("it needs a CPU for each of two workers")

    def measure() -> Iterator[str]:
        check_that_they_limit()
        for scenario in SCENARIOS:
            if arguments.keys in (None, scenario.keys):
                timed = long_enough(scenario)
                survey(timed)
                yield from duel(replace(timed, duel_starts=arguments.starts or timed.duel_starts))

    command.run(arguments, measure)


if __name__ == "__main__":
    main()
