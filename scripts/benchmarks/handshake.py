"""The server's CPU time for refusing a ClientHello, beside a full RSA-2048 handshake and a 429."""

import socket
import ssl
import statistics
import subprocess
import time
from collections import Counter
from tempfile import TemporaryDirectory

from . import BenchError, command, native
from .client import TIMEOUT_SECONDS

ROUNDS = 5
CONNECTIONS = 200
TARGET = 0.2
BLOCKED, DROPPED = "127.0.0.2", "127.0.0.3"
HTTP = f"""
    ssl_protocols TLSv1.2 TLSv1.3;
    tidegate_policy blocked {{ match ip = {BLOCKED}; over 0 block for=1h; }}
    tidegate_policy dropped {{ match ip = {DROPPED}; scope all; over 0 drop for=1h; }}
    tidegate blocked dropped;
    tidegate_handshake dropped;
"""


def visit(port: int, source: str, context: ssl.SSLContext) -> str:
    """One request on a new connection. Returns its status, `refused`, or nothing if it was dropped."""
    with socket.create_connection(("127.0.0.1", port), TIMEOUT_SECONDS, (source, 0)) as plain:
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            connection = context.wrap_socket(plain)
        except ssl.SSLError:
            return "refused"
        with connection, connection.makefile("rb") as stream:
            connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
            return stream.read()[9:12].decode()


def cpu_seconds(pid: int) -> float:
    """A process's time in user space and in the kernel. The id is what clock_getcpuclockid(3) makes."""
    return time.clock_gettime(~pid << 3 | 2)


def microseconds(server: native.Running, source: str, context: ssl.SSLContext, expected: str) -> float:
    """What one visit costs the server."""
    (worker,) = server.workers(1)
    before = cpu_seconds(worker)
    outcomes = Counter(visit(server.port, source, context) for _ in range(CONNECTIONS))
    if set(outcomes) != {expected}:
        raise BenchError(f"every visit should end in {expected}, but the counts are {dict(outcomes)}")
    return (cpu_seconds(worker) - before) / CONNECTIONS * 1e6


def compare(server: native.Running, version: ssl.TLSVersion) -> float:
    """Prints a row of the table, and returns its ratio."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode, context.maximum_version = False, ssl.CERT_NONE, version
    # A cheap curve, since a costly one would flatter the ratio.
    context.set_ecdh_curve("prime256v1")
    for source in (BLOCKED, DROPPED):
        visit(server.port, source, context)
    rounds = [
        (microseconds(server, BLOCKED, context, "429"), microseconds(server, DROPPED, context, "refused"))
        for _ in range(ROUNDS)
    ]
    full, refused = (statistics.median(column) for column in zip(*rounds, strict=True))
    print(f"{version.name:8}{full:15,.0f}{refused:10,.0f}{refused / full:9.2f}x{TARGET:9.2f}x", flush=True)
    return float(refused / full)


def measure() -> list[str]:
    """Returns the targets that were missed."""
    with TemporaryDirectory(prefix="tidegate-bench.") as directory:
        make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=bench -keyout key -out certificate"
        subprocess.run(make.split(), cwd=directory, check=True, capture_output=True)
        http = f"ssl_certificate {directory}/certificate; ssl_certificate_key {directory}/key; {HTTP}"
        print("Microseconds of the worker's CPU for one connection, the kernel's share included.\n")
        print(f"{'':8}{'handshake, 429':>15}{'refusal':>10}{'ratio':>10}{'target':>10}")
        with native.nginx(native.LOAD_TIDEGATE, http, listen="ssl", workers=1) as server:
            versions = (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3)
            missed = [version for version in versions if compare(server, version) > TARGET]
    return [f"a refusal under {version.name} misses its target" for version in missed]


if __name__ == "__main__":
    command.run(command.parser("--handshake", __doc__).parse_args(), measure)
