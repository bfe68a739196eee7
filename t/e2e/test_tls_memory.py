"""Handshakes leave nothing behind in a worker. `--long` makes it 100,000 of them."""

import ssl

import pytest

from harness.hello import hello, read_record, records
from harness.http1 import Connection
from harness.processes import private_memory
from harness.sanitizer import DISTORTS_MEMORY, SANITIZED
from harness.tls import client_context

# Half of the smallest block that malloc hands out.
BYTES_A_HANDSHAKE = 16
# The heap's own unrest.
SLACK = 32 << 10

CONFIG = """
    tidegate_policy p { key ja3 ja3n ja4; over 1000000 observe; }
    tidegate p;
    add_header Print $tidegate_ja3_string;
"""


def shake_hands(site, count):
    """Completes `count` handshakes, half of them resumed, and abandons or breaks half as many more."""
    contexts = [client_context(), client_context(version=ssl.TLSVersion.TLSv1_2)]
    unfinished = [records(hello()), records(hello((11, b"\2\0")))]
    for turn in range(count // 2):
        session = None
        for resumed in (False, True):
            with site.connect(contexts[turn % 2], session) as connection:
                assert connection.get().headers["print"].startswith("771,")
                assert connection.socket.session_reused == resumed
                session = connection.socket.session
        with Connection(site.port) as connection:
            connection.send(unfinished[turn % 2])
            read_record(connection)


def test_handshakes_do_not_grow_a_worker(site, pytestconfig, record_property):
    count = 100_000 if pytestconfig.getoption("long") else 2000
    site.start(CONFIG)
    [worker] = site.nginx.workers()
    shake_hands(site, 300)
    before = private_memory(worker)

    shake_hands(site, count)

    if SANITIZED:
        pytest.skip(DISTORTS_MEMORY)
    growth = private_memory(worker) - before
    record_property("growth", growth)
    assert growth <= SLACK + count * BYTES_A_HANDSHAKE
