"""A store that is absent, frozen, emptied, full, locked or full of rubbish."""

import socket
import time

import pytest

from harness import wait
from harness.fleet import Node, policy
from harness.http1 import request

HTTP = policy("window 1h; over 10 block for=10m;")
BANNED = "127.0.0.2"


def ban(node, source=BANNED):
    assert [node.get(source=source).status for _ in range(11)] == [200] * 10 + [429]


def work_alone_then_converge(fleet, mend, changes=("up", "down", "up")):
    """For a fleet whose store has just broken."""
    a, b, c = fleet
    fleet.wait_for("down")
    a.statuses(3), b.statuses(2), c.statuses(2)
    ban(a)
    b.api("POST", "holds", {"ip": "198.51.100.0/24", "for": "1h"})
    assert [node.count() for node in fleet] == [3, 2, 2]
    failures = a.store()["failures"]
    wait.until(lambda: a.store()["failures"] > failures, "another failed round")
    mend()
    fleet.agree(Node.count, 7)
    fleet.agree(Node.held, {BANNED, "198.51.100.0/24"})
    fleet.settle()
    assert [(node.count(), tuple(node.changes())) for node in fleet] == [(7, changes)] * 3


def test_absent_at_the_start(fleet, new_redis):
    redis = new_redis()
    fleet.start(redis.url, HTTP, state="down")
    work_alone_then_converge(fleet, redis.start, ("down", "up"))


def test_frozen(fleet, redis):
    fleet.start(redis.url, HTTP)
    redis.freeze()
    work_alone_then_converge(fleet, redis.thaw)


def test_out_of_memory(fleet, redis):
    a, *_ = fleet.start(redis.url, HTTP)
    redis("CONFIG", "SET", "maxmemory", 1)
    work_alone_then_converge(fleet, lambda: redis("CONFIG", "SET", "maxmemory", 0))
    assert "OOM" in a.nginx.log()


def test_refusing_the_password(fleet, new_redis):
    redis = new_redis()
    redis.start("user edge on >another ~tidegate:* +@all")
    fleet.start(redis.url.replace("//", "//edge:hunter2@"), HTTP, state="down")
    work_alone_then_converge(fleet, lambda: redis("ACL", "SETUSER", "edge", ">hunter2"), ("down", "up"))
    for node in fleet:
        assert "WRONGPASS" in node.nginx.log()
        assert "hunter2" not in node.nginx.log()


def test_restarted_empty(fleet, redis):
    a, b, c = fleet.start(redis.url, HTTP)
    ban(b, "127.0.0.3")
    c.api("PUT", "policies/p", {"scale": 1})
    fleet.settle()
    secret = redis("HGET", "tidegate:v1:{0}:head", "secret")
    redis.stop()
    fleet.wait_for("down")
    a.statuses(3), b.statuses(2), c.statuses(2)
    redis.start()
    (late,) = fleet.start(redis.url, HTTP, size=1)
    late.get()
    fleet.agree(Node.count, 8)
    fleet.agree(Node.held, {"127.0.0.3"})
    fleet.agree(lambda node: node.api("GET", "policies/p")["override"] is not None, True)
    assert redis("HGET", "tidegate:v1:{0}:head", "secret") == secret


@pytest.mark.parametrize("target", [{"ip": BANNED}, {"policy": "p", "key": BANNED}])
@pytest.mark.parametrize("banned_while_away", [False, True])
def test_a_released_ban_does_not_come_back_from_a_node_that_was_away(fleet, redis, target, banned_while_away):
    redis("ACL", "SETUSER", "edge", "on", ">sesame", "~*", "+@all")
    a, _ = fleet.start(redis.url, HTTP, size=2)
    (away,) = fleet.start(redis.url.replace("//", "//edge:sesame@"), HTTP, size=1)
    if not banned_while_away:
        ban(a)
        fleet.agree(Node.held, {BANNED})
    redis("ACL", "SETUSER", "edge", "off")
    redis("CLIENT", "KILL", "USER", "edge")
    away.wait_for("down")
    if banned_while_away:
        ban(away)
    a.api("DELETE", "holds", **target)
    wait.until(
        lambda: any(name.startswith("r:") for name in redis("HKEYS", "tidegate:v1:{0}:facts")), "the release"
    )
    assert away.held() == {BANNED}
    redis("ACL", "SETUSER", "edge", "on")
    fleet.settle()
    fleet.settle()
    assert [(node.held(), node.get(source=BANNED).status) for node in fleet] == [(set(), 200)] * 3
    fleet.agree(lambda node: node.count(BANNED), 3)


def test_a_state_file_does_not_bring_a_released_ban_back(fleet, redis):
    a, _ = fleet.start(redis.url, HTTP, size=2)
    away = fleet.add()
    away.start(redis.url, HTTP, zone="4m state=state")
    ban(a)
    fleet.agree(Node.held, {BANNED})
    away.nginx.stop()
    assert BANNED in (away.nginx.dir / "state").read_text()
    a.api("DELETE", "holds", ip=BANNED)
    away.start(redis.url, HTTP, zone="4m state=state")
    fleet.settle()
    assert [node.held() for node in fleet] == [set()] * 3


def test_the_store_is_down_after_a_second_however_many_servers_are_left_to_try(fleet, redis, new_redis):
    frozen = new_redis()
    frozen.start()
    frozen.freeze()
    # Choosing a database takes an answer, so each try at the frozen server lasts a second.
    urls = " ".join(f"{server.url}/1" for server in [redis, *[frozen] * 8])
    (node,) = fleet.start(f"{urls} timeout=1s", policy("shared exact; over 99 block;"), size=1)
    redis.stop()
    began = time.monotonic()
    node.wait_for("down")
    assert node.statuses(10) == [200] * 10
    assert time.monotonic() - began < 5
    assert node.store()["fallbacks"] == 10
    frozen.thaw()
    node.wait_for("up")
    assert node.changes() == ["up", "down", "up"]


def test_a_request_stops_waiting_as_soon_as_the_store_is_down(fleet, redis):
    (node,) = fleet.start(f"{redis.url} timeout=4s", policy("shared exact; over 9 block;"), size=1)
    redis.freeze()
    time.sleep(3.5)
    began = time.monotonic()
    assert node.get().status == 200
    assert time.monotonic() - began < 3
    assert node.store()["fallbacks"] == 1


def test_a_frozen_store_holds_up_no_shutdown(fleet, redis):
    http = HTTP + "tidegate_policy e { shared exact; over 9 block; } tidegate e;"
    (node,) = fleet.start(f"{redis.url} timeout=10s", http, size=1)
    redis.freeze()
    time.sleep(0.3)
    began = time.monotonic()
    node.nginx.stop()
    assert time.monotonic() - began < 5


def test_a_request_that_waits_for_the_store_holds_up_no_shutdown(fleet, redis):
    (node,) = fleet.start(f"{redis.url} timeout=10s", policy("shared exact; over 9 block;"), size=1)
    with socket.create_connection(("127.0.0.1", node.nginx.port), wait.DEADLINE) as client:
        client.sendall(request("/unguarded", method="HEAD"))
        assert client.recv(4096).startswith(b"HTTP/1.1 200")
        redis.freeze()
        began = time.monotonic()
        client.sendall(request())
        time.sleep(0.3)
        node.nginx.stop()
        assert time.monotonic() - began < 5
        assert client.recv(4096).startswith(b"HTTP/1.1 200")


def test_a_node_that_has_to_connect_again_offers_what_the_store_may_have_lost(fleet, redis):
    (node,) = fleet.start(redis.url, HTTP, size=1)
    ban(node)
    node.api("POST", "holds", {"ip": "198.51.100.0/24", "for": "1h"})
    facts = "tidegate:v1:{0}:facts"
    wait.until(lambda: redis("HLEN", facts) == 2, "both facts")
    assert redis("HDEL", facts, *(name for name in redis("HKEYS", facts) if name.startswith("h"))) == 1
    redis("CLIENT", "KILL", "TYPE", "normal")
    fleet.start(redis.url, HTTP, size=1)
    fleet.agree(Node.held, {BANNED, "198.51.100.0/24"})
    assert node.changes() == ["up"]


def test_a_release_during_an_outage_outlasts_a_restart(fleet, redis):
    fleet.start(redis.url, HTTP, size=1)
    node = fleet.add()
    node.start(redis.url, HTTP, zone="4m state=state")
    ban(node)
    fleet.agree(Node.held, {BANNED})
    redis.stop()
    fleet.wait_for("down")
    node.api("DELETE", "holds", ip=BANNED)
    node.nginx.stop()
    redis.start()
    wait.until(lambda: redis.keys("facts"), "the other node to offer the ban")
    node.start(redis.url, HTTP, zone="4m state=state")
    fleet.settle()
    assert [each.held() for each in fleet] == [set()] * 2


def test_rubbish_in_the_store_is_skipped(fleet, redis):
    a, b, c = fleet.start(redis.url, HTTP)
    for node in fleet:
        node.statuses(2)
    fleet.agree(Node.count, 6)
    base = "tidegate:v1:{0}:"
    rule = int(redis.keys("count")[0].split(":")[4], 16)
    facts = [
        "",
        "1 2",
        "1 9999999999999 1 1 {",
        '1 9999999999999 9999999999999999 0 {"range":["10.0.0.0/8","block"]}',
        '1 9999999999999 1 1 {"release":[{"entry":{"hold":[1]}},1]}',
        '1 9999999999999 1 1 {"range":["nonsense","block"]}',
        '1 9999999999999 1 1 {"range":["10.0.0.0/8",\\xff]}',
        f'1 9999999999999 1 1 {{"hold":[{{"rule":{rule},"id":1}},200]}}',
        f'1 9999999999999 1 1 {{"manual":[{{"rule":{rule},"id":1}},200]}}',
        f'1 9999999999999 1 1 {{"strikes":{{"rule":{rule},"id":1}}}}',
        f'1 9999999999999 1 1 {{"override":{{"rule":{rule},"mode":"off","scale":-1,"endless":true}}}}',
    ]
    commands = [
        f'HSET {base}facts bad{n} "{fact.replace(chr(34), chr(92) + chr(34))}"'
        for n, fact in enumerate(facts)
    ]
    commands += [f"ZADD {base}order 1 bad{n}" for n in range(len(facts) + 1)]
    commands += [f"SET {key} rubbish" for key in redis.keys("inbox")]
    commands += [f"SET {key} {'x' * 46}" for key in redis.keys("count")]
    commands += [f"SET {base}ends rubbish", f"HSET {base}head last rubbish secret short"]
    replies = redis.text(stdin="\n".join(commands).encode()).split()
    assert replies[: len(facts)] == ["1"] * len(facts)
    fleet.settle()
    a.get()
    ban(b)
    fleet.agree(Node.count, 7)
    fleet.agree(Node.held, {BANNED})
    assert c.api("GET", "policies/p")["override"] is None
    assert [node.changes() for node in fleet] == [["up"]] * 3
