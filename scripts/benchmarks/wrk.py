"""Loads several servers with wrk, in turns so short that a machine's changing speed is the same for all."""

import ctypes
import json
import math
import os
import signal
import socket
import struct
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from . import BenchError
from .native import Running

SCRIPT = Path(__file__).with_name("wrk.lua")
#: Each has one of a server's workers, and a wrk that loads that worker.
CPUS = sorted(os.sched_getaffinity(0))[:2]
CONNECTIONS_PER_CPU = 16
#: In ms. In much shorter turns, p99 would be that of the first requests, which find the caches cold.
TURN = 40
#: In ms, for every wrk to start and connect.
LEAD = 150
#: In seconds, for one to end.
GRACE = 5

SO_ATTACH_REUSEPORT_CBPF = 51


@dataclass(frozen=True)
class Run:
    """What wrk saw of one server."""

    #: How many different ones it sent.
    keys: int
    #: Over its own turns.
    rate: float
    #: In ms.
    p99: float


def place(server: Running) -> None:
    """Gives each of two workers or threads a CPU, and the connections that come from there.

    Nobody then waits for a time slice, or idles because the other got more connections. In the batch
    class, a worker and its wrk each finish what they have before the other runs.
    """
    for worker, cpu in zip(server.workers(2), CPUS, strict=True):
        os.sched_setaffinity(worker, [cpu])
        os.sched_setscheduler(worker, os.SCHED_BATCH, os.sched_param(0))
    # Classic BPF that picks one of the port's sockets: load the CPU, and return whether it is the second.
    program = ((0x20, 0, 0, 0xFFFFF024), (0x15, 1, 0, CPUS[1]), (0x06, 0, 0, 0), (0x06, 0, 0, 1))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    # The program stays with the port after this socket has left it.
    with socket.create_server(("127.0.0.1", server.port), reuse_port=True) as member:
        attachment = struct.pack("HP", len(program), ctypes.addressof(code))
        member.setsockopt(socket.SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, attachment)


def start(port: int, cpu: int, seconds: int, arguments: Sequence[float]) -> subprocess.Popen[str]:
    """A wrk that runs until it is interrupted, or for so many seconds. Its script takes the arguments."""
    placed = ["taskset", "-c", str(cpu), "chrt", "--batch", "0"]
    load = ["wrk", "-t1", f"-c{CONNECTIONS_PER_CPU}", f"-d{seconds}s", "-s", str(SCRIPT)]
    rest = [f"http://127.0.0.1:{port}/", "--", *map(str, arguments)]
    return subprocess.Popen([*placed, *load, *rest], stdout=subprocess.PIPE, text=True)


def finish(client: subprocess.Popen[str]) -> str:
    """What an interrupted wrk has printed. One that is still starting ignores the signal."""
    try:
        return client.communicate(timeout=GRACE)[0]
    except subprocess.TimeoutExpired:
        client.kill()
        return client.communicate()[0]


def add_up(name: str, printed: Sequence[str], keys: int, seconds: int) -> Run:
    """From what each of a server's wrks printed."""
    if not all(text.endswith("}\n") for text in printed):
        raise BenchError(f"{name}: wrk ended without a result")
    results = [json.loads(text.splitlines()[-1]) for text in printed]
    for result in results:
        if result["errors"]:
            raise BenchError(f"{name}: wrk saw errors: {result['errors']}")
        if not result["requests"]:
            raise BenchError(f"{name}: a worker answered no request")
    requests = sum(result["requests"] for result in results)
    latencies = sorted(pair for result in results for pair in result["latencies"])
    ranks = list(accumulate(count for _, count in latencies))
    p99 = next(value for (value, _), rank in zip(latencies, ranks, strict=True) if rank >= 0.99 * ranks[-1])
    share = math.ceil(keys / len(results))
    sent = min(keys, sum(min(share, result["requests"]) for result in results))
    return Run(sent, requests / seconds, p99 / 1e3)


def take_turns(servers: Mapping[str, Running], keys: int, seconds: int) -> dict[str, Run]:
    """Loads each server for so many seconds in all, with requests that cycle through so many keys."""
    for server in servers.values():
        place(server)
    period = TURN * len(servers)
    first = time.monotonic() * 1e3 + LEAD
    last = first + seconds * 1000 * len(servers)
    clients = []
    try:
        for order, server in enumerate(servers.values()):
            for number, cpu in enumerate(CPUS):
                arguments = (keys, number, len(CPUS), first + order * TURN, last, TURN, period)
                clients.append(start(server.port, cpu, seconds * len(servers) + GRACE, arguments))
        time.sleep(last / 1e3 - time.monotonic())
    finally:
        for client in clients:
            client.send_signal(signal.SIGINT)
        printed = [finish(client) for client in clients]
    return {name: add_up(name, [printed.pop(0) for _ in CPUS], keys, seconds) for name in servers}
