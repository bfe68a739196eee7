"""The speed of `tidegate replay` beside GoAccess and fail2ban-regex, and its memory on long logs."""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from . import DIST, ROOT, BenchError, command
from .model import BROWSER

PEERS = ROOT / "target/peers"
ROUNDS = 3
SPEED_LINES = 200_000
MEMORY_LINES = (1_000_000, 10_000_000)
#: The longer log may take this many times the memory of the shorter.
MEMORY_TARGET = 1.1

POLICIES = """
tidegate_policy pages {
    match ext !=* css js png;
    over 100 delay 500ms; over 150 challenge for=10m; over 200 block for=5m;
}
tidegate_policy xmlrpc { match method = POST; match path = /xmlrpc.php; over 20 block; }
"""
LINES_A_SECOND = 100
START = 1_738_108_800


def made_up_log(lines: int, visit: int) -> Iterator[bytes]:
    """A combined log, a second at a time. A tenth is an attack, and the rest visits of `visit` requests."""
    chance = random.Random(1)
    requests = ["GET /", "GET /app.js", "GET /site.css", "GET /logo.png"] * 50
    requests += [f"GET /item/{n}?from=list" for n in range(200)]
    tails = [
        f'"{request} HTTP/1.1" 200 {chance.randrange(50_000)} "https://example.org/" "{BROWSER}"\n'
        for request in requests
    ]
    attack = '"POST //xmlrpc.php HTTP/1.1" 200 403 "-" "python-requests/2.32"\n'
    for second in range(lines // LINES_A_SECOND):
        stamp = time.strftime("- - [%d/%b/%Y:%H:%M:%S +0000]", time.gmtime(START + second))
        batch = [f"203.0.113.{n} {stamp} {attack}" for n in range(LINES_A_SECOND // 10)]
        visitors = LINES_A_SECOND - len(batch)
        for n, tail in enumerate(chance.choices(tails, k=visitors), second // visit * visitors):
            batch.append(f"10.{n >> 16 & 255}.{n >> 8 & 255}.{n & 255} {stamp} {tail}")
        yield "".join(batch).encode()


@dataclass(frozen=True)
class Tool:
    """A program that reads a log."""

    name: str
    command: list[str | Path]
    #: How many lines it says that it has read, given what it printed.
    lines_read: Callable[[str], int]
    #: The least that tidegate's speed may be, as a multiple of this one's.
    target: float | None = None


def tidegate_lines(printed: str) -> int:
    """Every line but those that it could not read."""
    report = json.loads(printed)
    return int(report["requests"] + report["skipped"] - report["unreadable"])


def fail2ban_lines(printed: str) -> int:
    """From its summary."""
    return sum(map(int, re.findall(r"^Lines: (\d+) lines", printed, re.MULTILINE)))


# It gets one anchored pattern and is told the date's form, which is the least work that it can do.
FAIL2BAN_OPTIONS = ["--usedns=no", "--print-no-missed", "--datepattern", "%d/%b/%Y:%H:%M:%S %z"]
FAIL2BAN_PATTERN = r'^<ADDR> - \S+ \[\] "POST /+xmlrpc\.php'


def tools(conf: Path, log: str | Path) -> list[Tool]:
    """tidegate, then its peers."""
    goaccess = PEERS / "goaccess/usr/bin/goaccess"
    fail2ban = PEERS / "fail2ban/usr/bin/fail2ban-regex"
    return [
        Tool("tidegate replay", [DIST / "tidegate", "replay", "-qc", conf, "--json", log], tidegate_lines),
        Tool(
            "GoAccess",
            [goaccess, log, "--no-global-config", "--no-progress", "--log-format=COMBINED", "-o", "json"],
            lambda printed: int(json.loads(printed)["general"]["total_requests"]),
            target=5,
        ),
        Tool(
            "fail2ban-regex",
            [sys.executable, fail2ban, *FAIL2BAN_OPTIONS, log, FAIL2BAN_PATTERN],
            fail2ban_lines,
            target=20,
        ),
    ]


def run(tool: Tool, lines: int, *more: str | Path, feed: Iterable[bytes] = ()) -> tuple[float, float]:
    """Runs it on one core. Returns its CPU seconds and its peak memory in MiB."""
    core = {min(os.sched_getaffinity(0))}
    with tempfile.TemporaryFile("w+", errors="replace") as printed:
        process = subprocess.Popen(
            [*tool.command, *more],
            stdin=subprocess.PIPE if feed else subprocess.DEVNULL,
            stdout=printed,
            env=os.environ | {"PYTHONPATH": str(PEERS / "fail2ban/usr/lib/python3/dist-packages")},
            preexec_fn=lambda: os.sched_setaffinity(0, core),
        )
        if process.stdin:
            with process.stdin as pipe:
                pipe.writelines(feed)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode != 0:
            raise BenchError(f"{tool.name} failed")
        printed.seek(0)
        if not 0.99 * lines <= (read := tool.lines_read(printed.read())) <= lines:
            raise BenchError(f"{tool.name} read {read:,} of {lines:,} lines")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def speed(conf: Path, log: Path) -> Iterator[str]:
    """Prints the table, and yields each miss."""
    with log.open("rb") as file:
        lines = sum(1 for _ in file)
    ours, *peers = every = tools(conf, log)
    rounds = [[run(tool, lines)[0] for tool in every] for _ in range(ROUNDS)]
    ours_rate, *rates = (lines / min(seconds) for seconds in zip(*rounds, strict=True))
    print(f"Lines a second of CPU time, on {lines:,} lines; the best of {ROUNDS} rounds.")
    print(f"{ours.name:16}{ours_rate:12,.0f}")
    for peer, rate in zip(peers, rates, strict=True):
        ratio = ours_rate / rate
        print(f"{peer.name:16}{rate:12,.0f}   tidegate is {ratio:.1f}x; the target is {peer.target}x")
        if peer.target and ratio < peer.target:
            yield f"replay is {ratio:.1f}x as fast as {peer.name}; the target is {peer.target}x"


def memory(conf: Path) -> Iterator[str]:
    """Prints the table, and yields each miss."""
    print("\nPeak memory with --html, when nine lines in ten come from a new address.", flush=True)
    peaks = []
    for lines in MEMORY_LINES:
        page = conf.with_suffix(".html")
        peaks.append(run(tools(conf, "-")[0], lines, "--html", page, feed=made_up_log(lines, visit=1))[1])
        print(f"{lines:10,} lines{peaks[-1]:8.1f} MiB", flush=True)
    if peaks[-1] > MEMORY_TARGET * peaks[0]:
        yield f"memory grows {peaks[-1] / peaks[0]:.2f}x with the log; the target is {MEMORY_TARGET}x"


def measure(log: Path | None) -> Iterator[str]:
    """Times this log or else a made-up one, and yields each miss."""
    with tempfile.TemporaryDirectory() as directory:
        conf = Path(directory, "policies.conf")
        conf.write_text(POLICIES)
        if log is None:
            log = Path(directory, "access.log")
            with log.open("wb") as file:
                file.writelines(made_up_log(SPEED_LINES, visit=20))
        yield from speed(conf, log)
        yield from memory(conf)


if __name__ == "__main__":
    parser = command.parser("--replay", __doc__)
    parser.add_argument("--log", type=Path, help="time this combined log in place of a made-up one")
    arguments = parser.parse_args()
    command.run(arguments, lambda: measure(arguments.log))
