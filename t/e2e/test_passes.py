"""Which answers earn a pass, and which passes hold."""

import re
import time
from dataclasses import replace

import pytest

from harness import wait
from harness.challenge import Visitor, attribute, nonce_for, pass_of, solve
from harness.faketime import fake_time

ALWAYS = "tidegate_policy p { over 0 challenge; } tidegate p;"
BY_PASS = """
    tidegate_policy p { match pass !exists; over 0 challenge; }
    tidegate_policy by_pass { key pass; over 1000 block; }
    tidegate p by_pass;"""
SHOW_KEY = "add_header Key $tidegate_key;"


def config(parameters="", policies=ALWAYS):
    return f"{policies} tidegate_challenge difficulty=8 {parameters};"


def admitted(visitor, **changes):
    response = replace(visitor, **changes).get()
    assert (response.status, response.headers.get("x-tidegate-action")) in [(200, None), (403, "challenge")]
    return response.status == 200


def refusal(response):
    assert "set-cookie" not in response.headers
    return response.status


def test_a_pass_that_is_altered_or_cut_anywhere_is_refused(nginx):
    nginx.start(config(), workers=2)
    visitor = Visitor(nginx).with_pass()
    name, token = visitor.cookie.split("=")
    assert admitted(visitor)
    assert admitted(visitor, cookie=f"a=1; {name}=junk; {name}={token}; b=2")
    for at, letter in enumerate(token):
        altered = token[:at] + ("B" if letter == "A" else "A") + token[at + 1 :]
        for bad in (altered, token[:at], token[at + 1 :]):
            assert not admitted(visitor, cookie=f"{name}={bad}"), bad
    assert not admitted(visitor, cookie=f"{name}={token}AAAA")
    assert not admitted(visitor, cookie=f"other={token}")


def test_a_challenge_is_no_pass_and_a_pass_is_no_challenge(nginx):
    nginx.start(config())
    visitor = Visitor(nginx)
    assert not admitted(visitor, cookie=f"tidegate={attribute(visitor.get(), 'challenge')}")
    token = visitor.earn().split("=")[1]
    assert refusal(visitor.answer(token, nonce_for(token, lambda bits: bits >= 8))) == 410


@pytest.mark.parametrize(
    ("parameters", "other_network", "other_agent"),
    [
        ("", False, False),
        ("bind=network", False, True),
        ("bind=user_agent", True, False),
        ("bind=none", True, True),
    ],
)
def test_a_pass_is_bound_to_its_host_and_to_what_bind_names(nginx, parameters, other_network, other_agent):
    nginx.start(config(parameters))
    visitor = Visitor(nginx).with_pass()
    assert admitted(visitor, source="127.0.0.254", host="SHOP.test:8080")
    assert not admitted(visitor, host="other.test")
    assert not admitted(visitor, host="www.shop.test")
    assert admitted(visitor, source="127.0.1.1") == other_network
    assert admitted(visitor, agent="Browser/2") == other_agent


def test_an_ipv6_network_is_a_64_as_a_locations_realip_gives_it(nginx):
    nginx.start(config(), "location /in { set_real_ip_from 127.0.0.1; empty_gif; }")
    visitor = Visitor(nginx)
    page = visitor.get("/in", "X-Real-IP: 2001:db8:0:1::1")
    visitor = replace(visitor, cookie=pass_of(visitor.answer(*solve(page))))
    assert visitor.get("/in", "X-Real-IP: 2001:db8:0:1:ffff::2").status == 200
    assert visitor.get("/in", "X-Real-IP: 2001:db8:0:2::1").status == 403


def test_a_domain_shares_a_pass_among_its_hosts(nginx):
    nginx.start(config("domain=shop.test cookie=gate"))
    visitor = Visitor(nginx, host="www.shop.test")
    granted = visitor.answer(*solve(visitor.get()), "X-Forwarded-Proto: https")
    attributes = "Path=/; Max-Age=3600; HttpOnly; SameSite=Lax; Domain=shop.test; Secure"
    assert re.fullmatch(rf"gate=[\w-]+; {attributes}", granted.headers["set-cookie"])
    assert admitted(visitor, cookie=pass_of(granted), host="api.shop.test")
    assert not admitted(visitor, cookie=pass_of(granted), host="myshop.test")


def test_too_little_work_and_another_sites_challenge_earn_nothing(nginx):
    nginx.start(config())
    visitor = Visitor(nginx)
    challenge, nonce = solve(visitor.get())
    assert refusal(visitor.answer(challenge, nonce_for(challenge, lambda bits: bits == 7))) == 403
    assert refusal(replace(visitor, host="other.test").answer(challenge, nonce)) == 410
    exact = nonce_for(challenge, lambda bits: bits == 8)
    assert admitted(visitor, cookie=pass_of(visitor.answer(challenge, exact)))

    nginx.reload(http=config().replace("difficulty=8", "difficulty=9"))
    assert refusal(visitor.answer(challenge, exact)) == 403


def test_each_challenge_has_its_own_id_and_a_replay_gives_the_same(nginx):
    nginx.start(config(policies=BY_PASS), SHOW_KEY, workers=2)
    visitor = Visitor(nginx)
    first, second = solve(visitor.get()), solve(visitor.get())
    passes = [pass_of(visitor.answer(*solution)) for solution in (first, first, second)]
    ids = [replace(visitor, cookie=cookie).get().headers["key"] for cookie in passes]
    assert re.fullmatch("[0-9a-f]{24}", ids[0])
    assert ids[0] == ids[1] != ids[2]


def test_a_pass_is_renewed_past_half_its_life_and_else_expires(nginx):
    nginx.start(config("valid=3s", BY_PASS), SHOW_KEY)
    visitor = Visitor(nginx).with_pass()
    granted = time.time()
    wait.sleep_until(granted + 1.6)
    renewal = visitor.get()
    wait.sleep_until(granted + 3.05)
    assert replace(visitor, cookie=pass_of(renewal)).get().headers["key"] == renewal.headers["key"]
    assert not admitted(visitor)


def test_an_old_challenge_earns_nothing(new_nginx):
    """Two nodes share a secret, and one of them lives eleven minutes in the past."""
    past, present = new_nginx(), new_nginx()
    fake_time(past, FAKETIME="-11m")
    for node in (past, present):
        (node.dir / "secret").write_text("0123456789abcdef\n")
        node.start(config("secret=secret"))

    solution = solve(Visitor(past).get())
    assert refusal(Visitor(present).answer(*solution)) == 410
    assert admitted(Visitor(present), cookie=pass_of(Visitor(past).answer(*solution)))


def test_the_generated_secret_outlasts_a_reload(nginx, new_nginx):
    nginx.start(config())
    visitor = Visitor(nginx).with_pass()
    nginx.reload(http=config(policies=BY_PASS), workers=2)
    assert admitted(visitor)

    stranger = new_nginx()
    stranger.start(config())
    assert not admitted(visitor, nginx=stranger)


def test_secrets_rotate_without_logging_anyone_out(nginx):
    (nginx.dir / "old").write_text("0123456789abcdef\n")
    (nginx.dir / "new").write_text("fedcba9876543210\n")
    nginx.start(config("secret=old", BY_PASS), SHOW_KEY)
    visitor, unanswered = Visitor(nginx).with_pass(), solve(Visitor(nginx).get())
    before = visitor.get()
    assert "set-cookie" not in before.headers

    nginx.reload(http=config("secret=new secret=old", BY_PASS))
    moved = replace(visitor, cookie=pass_of(visitor.get()))
    late = pass_of(Visitor(nginx).answer(*unanswered))

    nginx.reload(http=config("secret=new", BY_PASS))
    assert moved.get().headers["key"] == before.headers["key"]
    assert admitted(visitor, cookie=late)
    assert not admitted(visitor)


@pytest.mark.parametrize(
    "saved", [b"0123456789abcdef", b"\xef\xbb\xbf0123456789abcdef\r\n\r\n", b"\n 01234567\n89abcdef \n"]
)
def test_an_answer_may_reach_a_node_where_its_client_is_under_the_threshold(new_nginx, saved):
    busy, quiet = new_nginx(), new_nginx()
    (busy.dir / "secret").write_text("0123456789abcdef\n")
    (quiet.dir / "secret").write_bytes(saved)
    for node in (busy, quiet):
        node.start(config("secret=secret").replace("over 0", "over 2"))
    assert busy.statuses(3) == [200, 200, 403]
    visitor = Visitor(busy)
    assert admitted(visitor, cookie=pass_of(Visitor(quiet).answer(*solve(visitor.get()))))


def test_a_pass_lifts_neither_a_delay_nor_a_block(nginx):
    ladder = "tidegate_policy p { over 0 delay 1ms; over 1 challenge; over 3 block; } tidegate p;"
    nginx.start(config(policies=ladder), "add_header Action $tidegate_action always;")
    assert Visitor(nginx).get().headers["action"] == "delay"
    visitor = Visitor(nginx).with_pass()
    assert [visitor.get().headers["action"] for _ in range(2)] == ["delay", "block"]
