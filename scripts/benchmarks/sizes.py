"""The keys that a MiB holds, beside limit_req, and the time that a long address list takes to load."""

import statistics
import subprocess
import time
from collections.abc import Iterable, Iterator
from ipaddress import IPv4Address
from pathlib import Path
from tempfile import TemporaryDirectory

from . import command, native
from .cases import ranges
from .client import exchange
from .model import Traffic

LEAST_KEYS = 24_000
MOST_SECONDS = 2
#: More keys than either limiter has room for.
FLOOD = 40_000

BY_HEADER = "set_real_ip_from 127.0.0.1; real_ip_header X-Real-IP;"
#: Each refuses a key that it remembers. That takes no more room, as counting it again would.
LIMITERS = {
    "limit_req": ("", "limit_req_zone $binary_remote_addr zone=z:1m rate=1r/m; limit_req zone=z;"),
    "tidegate": (native.LOAD_TIDEGATE, "tidegate_zone 1m; tidegate_policy p { over 1 block; } tidegate p;"),
}


def remembered(port: int, keys: Iterable[int]) -> int:
    """Sends one request from each address, and counts those that the limiter had seen before."""
    requests = (Traffic(headers=(f"X-Real-IP: {IPv4Address(10 << 24 | key)}",)).request(0) for key in keys)
    return sum(answer.status != 200 for answer in exchange(port, requests, 50))


def capacity(main: str, http: str) -> int:
    """The most addresses, to within 50, that can each be seen once with none of them forgotten."""
    fits, overflows = 0, FLOOD
    while overflows - fits > 50:
        keys = (fits + overflows) // 2
        with native.nginx(main, BY_HEADER + http) as server:
            known = [remembered(server.port, range(keys)) for _ in range(2)]
        fits, overflows = (keys, overflows) if known == [0, keys] else (fits, keys)
    return fits


def load_time(length: int) -> float:
    """The median seconds that `nginx -t` takes with a list of so many ranges."""
    policy = "tidegate_policy p { match ip in list; over 0 block; } tidegate p;"
    with TemporaryDirectory(prefix="tidegate-bench.") as directory:
        Path(directory, "list").write_text("\n".join(ranges(length)))
        Path(directory, "server.conf").write_text(native.nginx_config(native.LOAD_TIDEGATE, policy, "unix:s"))
        times = []
        for _ in range(5):
            began = time.perf_counter()
            subprocess.run([*native.NGINX, "-tq"], cwd=directory, check=True)
            times.append(time.perf_counter() - began)
    return statistics.median(times)


def measure() -> Iterator[str]:
    """Prints both figures, and yields the targets that are missed."""
    keys = {name: capacity(*setup) for name, setup in LIMITERS.items()}
    for name, count in keys.items():
        print(f"{name} remembers {count:,} addresses in a zone of 1m", flush=True)
    if keys["tidegate"] < LEAST_KEYS:
        yield f"a MiB should hold {LEAST_KEYS:,} keys"
    seconds = load_time(1_000_000)
    print(f"nginx -t takes {seconds:.2f} s with a million ranges, and {load_time(10):.2f} s with ten")
    if seconds >= MOST_SECONDS:
        yield f"a million ranges should load in under {MOST_SECONDS} s"


if __name__ == "__main__":
    command.run(command.parser("--sizes", __doc__).parse_args(), measure)
