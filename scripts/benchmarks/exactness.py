"""How closely tidegate, limit_req and HAProxy keep to a limit of 20 requests in 2 seconds."""

import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

from . import BenchError, command, native
from .client import TIMEOUT_SECONDS, read_response
from .model import Traffic

LIMIT, WINDOW = 20, 2.0
#: The servers' clocks tick in whole milliseconds, and are read once for each pass of an event loop.
CLOCK_SLACK = 0.01
BURSTS = 4

TIDEGATE = f"tidegate_policy p {{ window {WINDOW:.0f}s; over {LIMIT} block; }} tidegate p;"
ZONE = f"limit_req_zone $binary_remote_addr zone=z:1m rate={LIMIT / WINDOW:.0f}r/s; limit_req_status 429;"
# Like the others, it counts only what it lets through.
HAPROXY = (
    f"stick-table type ip size 1k expire 1m store gpc0,gpc0_rate({WINDOW:.0f}s)",
    "http-request track-sc0 src",
    f"http-request deny deny_status 429 if {{ sc_gpc0_rate(0) ge {LIMIT} }}",
    "http-request sc-inc-gpc0(0)",
)


@dataclass(frozen=True)
class Attempt:
    """A request, which the server decided at some moment between these two."""

    sent: float
    answered: float
    passed: bool


#: Sleeps as it likes, and yields whenever a request is to be sent.
Client = Callable[[], Iterator[None]]


def flood(seconds: float = 3 * WINDOW) -> Iterator[None]:
    """About 200 requests a second."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        yield
        time.sleep(0.005)


def late_flood() -> Iterator[None]:
    """Opens a period with one request, and floods from shortly before its end."""
    yield
    time.sleep(0.9 * WINDOW)
    yield from flood(2 * WINDOW)


def compliant() -> Iterator[None]:
    """Sends the whole allowance at once, and then nothing for a window."""
    for burst in range(BURSTS):
        time.sleep(WINDOW + CLOCK_SLACK if burst else 0)
        yield from [None] * LIMIT


def attempts(port: int, source: str, client: Client) -> list[Attempt]:
    """Runs a client from an address of its own."""
    made = []
    with (
        socket.create_connection(("127.0.0.1", port), TIMEOUT_SECONDS, (source, 0)) as connection,
        connection.makefile("rb") as stream,
    ):
        for _ in client():
            sent = time.monotonic()
            connection.sendall(Traffic().request(0))
            if (status := read_response(stream).status) not in (200, 429):
                raise BenchError(f"a status should be 200 or 429, not {status}")
            made.append(Attempt(sent, time.monotonic(), status == 200))
    return made


def most_in_a_window(made: list[Attempt]) -> int:
    """Only requests that certainly lay within one window count, so a slow client can only lower this."""
    passed = [attempt for attempt in made if attempt.passed]
    span = WINDOW - CLOCK_SLACK
    return max(sum(it.answered < first.sent + span for it in passed[at:]) for at, first in enumerate(passed))


def trial(port: int) -> tuple[int, int]:
    """The most that a flood got through in one window, and the refusals of the compliant client."""
    clients: list[Client] = [flood, late_flood, compliant]
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(attempts, port, f"127.0.0.{2 + n}", client) for n, client in enumerate(clients)]
    *floods, polite = (run.result() for run in runs)
    return max(map(most_in_a_window, floods)), sum(not attempt.passed for attempt in polite)


def measure() -> list[str]:
    """Returns what tidegate got wrong."""
    burst = f"burst={LIMIT - 1} nodelay"
    servers = {
        "tidegate": native.nginx(native.LOAD_TIDEGATE, TIDEGATE),
        "limit_req": native.nginx("", f"{ZONE} limit_req zone=z;"),
        f"limit_req {burst}": native.nginx("", f"{ZONE} limit_req zone=z {burst};"),
        "HAProxy": native.haproxy(HAPROXY),
    }
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        ports = [stack.enter_context(server).port for server in servers.values()]
        results = dict(zip(servers, pool.map(trial, ports), strict=True))
    print(f"{'':28}{f'most in {WINDOW:.0f} s':>14}{f'refused of {BURSTS * LIMIT} compliant':>28}")
    for name, (most, refused) in results.items():
        print(f"{name:28}{most:14}{refused:28}")
    is_exact = results["tidegate"] == (LIMIT, 0)
    return [] if is_exact else [f"tidegate should let {LIMIT} through and refuse no compliant request"]


if __name__ == "__main__":
    command.run(command.parser("--exactness", __doc__).parse_args(), measure)
