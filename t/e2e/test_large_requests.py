"""What tidegate adds grows no faster than a request's size. Callgrind counts it, so load plays no part.

The requests reach nginx's default limits, or with `--long` eight times those.
"""

import pytest

from benchmarks import callgrind
from benchmarks.client import exchange
from benchmarks.model import Setup
from benchmarks.server import BARE, TIDEGATE, serve
from harness.http1 import request, statuses
from harness.nginx import BINARY
from harness.sanitizer import SANITIZED

FACTOR = 8
# A cost that grew with the square of the size would come to 64.
MOST = 1.25 * FACTOR

POLICIES = """
    tidegate_policy url { match path != *a*a*a*b; match query !~* "(a+)+b"; key dir ext; over 0 observe; }
    tidegate_policy arg { match arg:a !=* b *a*b; key arg:z; over 0 observe; }
    tidegate_policy cookie { match cookie:a !~ "a.*b"; key cookie:z plain; over 0 observe; }
    tidegate_policy header { match header:a !=* *a*b; key header:a xff; over 0 observe; }
    tidegate_policy gate { match pass !exists; over 0 challenge; }
    tidegate url arg cookie header gate;
    tidegate_exempt header:a = b;
"""


def lines(line, times):
    return request()[:-2] + f"{line}\r\n".encode() * times + b"\r\n"


# Each makes a request in proportion to `n`, which is about the most bytes that a line may have.
SHAPES = {
    "a long path": lambda n: request("/" + "a" * n),
    "a deep, encoded path": lambda n: request("/%61" * (n // 4)),
    "a long parameter": lambda n: request("/?a=" + "%61" * (n // 3)),
    "a repeated parameter": lambda n: request("/?" + "%61=%61&" * (n // 8)),
    "empty parameters": lambda n: request("/?" + "&" * n),
    "long headers": lambda n: lines("A: " + "a" * n, 3),
    "a repeated header": lambda n: lines("A: " + "a" * 20, n // 9),
    "a repeated cookie": lambda n: lines("Cookie: " + "a=a;" * (n // 4), 3),
    "many cookie headers": lambda n: lines("Cookie: a=a; z=z", n // 9),
    "many false passes": lambda n: lines("Cookie: " + f"tidegate={'A' * 70};" * (n // 80), 3),
    "a long list of proxies": lambda n: lines("X-Forwarded-For: ::1" + " " * (n // 2) + ",::1" * (n // 8), 3),
    "a long list of types": lambda n: lines("Accept: " + "a/b;q=0.1," * (n // 10), 3),
}


def limits(kib):
    """Lets nginx take lines of that size."""
    headers = f"max_headers {kib * 125};" if b"max_headers" in BINARY.read_bytes() else ""
    return f"large_client_header_buffers 4 {kib}k; {headers}"


def test_the_largest_of_each_shape_is_challenged(nginx):
    nginx.start(limits(64) + POLICIES)
    responses = exchange(nginx.port, [shape(64_000) for shape in SHAPES.values()])
    assert statuses(responses) == {403: len(SHAPES)}


@pytest.mark.skipif(SANITIZED, reason="valgrind cannot run a program that has AddressSanitizer")
def test_eight_times_the_bytes_cost_about_eight_times_as_much_at_most(pytestconfig, record_property):
    kib = 64 if pytestconfig.getoption("long") else 8
    sizes = (kib * 1000 // FACTOR, kib * 1000)
    requests = [request()] + [shape(size) for shape in SHAPES.values() for size in sizes]
    # With a size of its own, so that a key which varies with the size is new in both of the others.
    warm_up = [request()] + [shape(sizes[0] // 2) for shape in SHAPES.values()]

    def measure(limiter, setup):
        with serve(limiter, setup) as server:
            # The first connection gets lazy set-up done, and the last has the profile before it written.
            for batch in (warm_up, *([one] for one in requests), [request()]):
                assert {response.status for response in exchange(server.port, batch)} == {403}
            return [callgrind.read(server.profile(2 + n)).instructions for n in range(len(requests))]

    # nginx's own share is left out: from 1.23 on, it walks all earlier headers of a name to add one.
    whole, bare = (
        measure(TIDEGATE, Setup(limits(kib) + POLICIES)),
        measure(BARE, Setup(limits(kib), "deny all;")),
    )
    plain, *costs = (ours - theirs for ours, theirs in zip(whole, bare, strict=True))

    pairs = zip(SHAPES, costs[::2], costs[1::2], strict=True)
    growth = {name: round((large - plain) / (small - plain), 1) for name, small, large in pairs}
    record_property("growth", growth)
    assert {name: factor for name, factor in growth.items() if not 1 < factor <= MOST} == {}
