"""Limits are exact, however many workers share them and wherever a burst falls."""

import time
from datetime import datetime

import pytest

from harness import wait
from harness.http1 import flood, request, statuses


def sixteen_connections(nginx):
    connections = [nginx.connect_to(worker) for worker in nginx.workers() for _ in range(4)]
    assert len(connections) == 16
    return connections


@pytest.mark.parametrize(
    "body",
    [
        "window 1h; over 200 block;",
        "window 1h; over 200 block for=1h;",
        "window 1h; count attempts; over 200 block;",
        "window 1h fixed; over 200 block;",
    ],
)
def test_sixteen_connections_over_four_workers_get_exactly_200_through(nginx, body):
    nginx.start(f"tidegate_policy p {{ {body} }} tidegate p;", workers=4)
    connections = sixteen_connections(nginx)
    wait.period_end(3600, room=10)

    responses = []
    for _ in range(50):
        for connection in connections:
            connection.send(request())
        responses += [connection.read() for connection in connections]

    assert statuses(responses) == {200: 200, 429: 600}
    assert {response.worker for response in responses if response.status == 200} == set(nginx.workers())
    assert len(nginx.events()) == 1
    assert nginx.get(source="127.0.0.2").status == 200


def test_workers_racing_over_many_keys_and_policies_stay_exact(nginx):
    nginx.start(
        """
        tidegate_policy each  { key path; window 1h; over 20 block for=1h; }
        tidegate_policy total { window 1h; over 1000000 block; }
        tidegate each total;
        """,
        "location /total { tidegate total; add_header Count $tidegate_count; empty_gif; }",
        workers=4,
    )
    seen = flood(sixteen_connections(nginx), [f"/{key}" for key in range(500) for _ in range(3)])

    assert seen == {200: 500 * 20, 429: 500 * (16 * 3 - 20)}
    assert nginx.get("/total").headers["count"] == str(500 * 20 + 1)


def test_a_high_threshold_fires_at_most_one_percent_early_and_never_late(nginx):
    nginx.start("tidegate_policy p { window 1h; over 20000 block; } tidegate p;", workers=4)
    seen = flood(sixteen_connections(nginx), ["/"] * 1500)

    assert 19800 <= seen[200] <= 20000
    assert seen[429] == 16 * 1500 - seen[200]


def test_twenty_before_a_boundary_and_twenty_after(nginx):
    nginx.start(
        """
        tidegate_policy sliding { match path = /sliding; window 4s; over 20 block; }
        tidegate_policy fixed   { match path = /fixed; window 4s fixed; over 20 block; }
        tidegate sliding fixed;
        """,
        workers=2,
    )
    first, second = (nginx.connect_to(worker) for worker in nginx.workers())
    boundary = wait.period_end(4, room=1.5)

    wait.sleep_until(boundary - 1.5)
    assert first.pipeline(["/sliding", "/fixed"] * 20) == {200: 40}
    wait.sleep_until(boundary + 0.05)
    assert second.pipeline(["/sliding"] * 20) == {429: 20}
    assert second.pipeline(["/fixed"] * 21) == {200: 20, 429: 1}


@pytest.mark.parametrize(("parameter", "hold"), [("", 0), ("for=1s", 1), ("for=2h", 7200)])
def test_a_fixed_window_blocks_until_the_later_of_the_hold_and_the_top_of_the_hour(nginx, parameter, hold):
    nginx.start(f"tidegate_policy p {{ window 1h fixed; over 1 block {parameter}; }} tidegate p;")
    top_of_hour = wait.period_end(3600, room=10)

    nginx.get()
    before = time.time()
    retry_after = int(nginx.get().headers["retry-after"])
    after = time.time()

    earliest, latest = (max(top_of_hour, moment + hold) for moment in (before, after))
    assert earliest - after - 0.1 <= retry_after <= latest - before + 1.1
    (event,) = nginx.events()
    until = datetime.fromisoformat(event.split("until=")[1].split()[0]).timestamp()
    assert earliest - 1.1 <= until <= latest + 1.1
