"""Counting by status and by cost, and the recipe for logins."""

import threading
from collections import Counter
from contextlib import suppress

import pytest

from harness import wait
from harness.backends import HttpEcho, serving
from harness.http1 import request, statuses
from harness.http2 import Http2
from harness.recipes import recipe


class Login(HttpEcho):
    """Answers with the status in the query, once it may."""

    def do_POST(self):
        self.server.paths.append(self.path)
        self.server.may_answer.wait(wait.DEADLINE)
        with suppress(ConnectionError):
            self.send_response(int(self.path.partition("?")[2]))
            self.send_header("Content-Length", "2")
            self.send_header("X-Cost", self.headers.get("Cost", ""))
            self.end_headers()
            self.wfile.write(b"hi")

    do_GET = do_POST


@pytest.fixture
def app():
    with serving(Login) as server:
        server.may_answer = threading.Event()
        yield server
        server.may_answer.set()


@pytest.fixture
def start(nginx, app):
    def start(http, server="", **options):
        location = f"location /login {{ proxy_pass http://{app.address}; access_log ended.log; }}"
        nginx.start(http, location + server, workers=4, **options)

    return start


def post(nginx, status, source="127.0.0.1"):
    connection = nginx.connect(source)
    connection.send(request(f"/login?{status}", method="POST"))
    return connection


def attempt(nginx, status, source="127.0.0.1"):
    with post(nginx, status, source) as connection:
        return connection.read()


def ended(nginx, requests):
    """Waits until so many have been logged, and counts them by status."""
    return Counter(int(line.split()[8]) for line in nginx.access_log("ended.log", requests))


def test_only_failures_count(nginx, app, start):
    start(recipe("logins.conf"))
    app.may_answer.set()
    sent = ([200] * 8 + [302, 500, 401] + [200] * 8 + [403]) * 4 + [401, 200, 401]

    responses = []
    for status in sent:
        responses.append(attempt(nginx, status))
        ended(nginx, len(responses))

    assert [response.status for response in responses] == sent
    assert len({response.worker for response in responses}) > 1
    refusal = attempt(nginx, 200)
    assert (refusal.status, refusal.headers["retry-after"]) == (429, "900")
    assert attempt(nginx, 200, "127.0.0.2").status == 200


@pytest.mark.parametrize(("status", "afterwards"), [(401, 429), (200, 200)])
def test_of_500_parallel_guesses_ten_reach_a_slow_upstream(nginx, app, start, status, afterwards):
    start(recipe("logins.conf"))

    guesses = [post(nginx, status) for _ in range(500)]
    assert ended(nginx, 490) == {429: 490}
    assert attempt(nginx, 200).headers["retry-after"] == "1"
    app.may_answer.set()

    assert statuses(guess.read() for guess in guesses) == {429: 490, status: 10}
    assert len(app.paths) == 10
    ended(nginx, 501)
    assert attempt(nginx, 200).status == afterwards


@pytest.mark.parametrize("protocol", ["", "http2"])
def test_a_client_that_hangs_up_gets_no_refund(nginx, app, start, protocol):
    start(recipe("logins.conf"), listen=protocol)

    def guess():
        """Returns how to give it up, and how to read its status."""
        if not protocol:
            connection = post(nginx, 200)
            return connection.close, lambda: connection.read().status
        client = Http2(nginx.connect().socket)
        stream = client.open("/login?200", method="POST")
        return lambda: client.cancel(stream), lambda: client.finish(stream).status

    guesses = [guess() for _ in range(10)]
    wait.until(lambda: len(app.paths) == 10, "the guesses to arrive")
    for hang_up, _ in guesses:
        hang_up()
    assert ended(nginx, 10) == {499: 10}
    app.may_answer.set()

    assert guess()[1]() == 429
    assert "until=-" not in nginx.events()[-1]


def test_a_failure_counts_while_its_client_keeps_the_request_open(nginx):
    (nginx.dir / "users").write_text("ann:{PLAIN}right\n")
    (nginx.dir / "denied.html").write_bytes(bytes(1 << 20))
    nginx.start(
        "tidegate_policy p { count requests status=401; over 2 block; } tidegate p;",
        """location /private { auth_basic x; auth_basic_user_file users; error_page 401 /denied.html; }
           location = /denied.html { root .; }""",
        listen="http2",
    )

    # A client that stops reading leaves the page stuck behind its flow-control window.
    for status in (401, 401, 429):
        client = Http2(nginx.connect().socket)
        stream = client.open("/private")
        client.read_until(lambda stream=stream: stream.status)
        assert stream.status == status


def test_the_modules_own_answers_match_no_status(nginx):
    nginx.start(
        """tidegate_policy errors { count requests status=4xx,5xx reserve; over 1 block status=403; }
           tidegate_policy trap   { match path = /trap; over 0 block; }
           tidegate_policy door   { match path = /door; over 0 challenge; }
           tidegate_policy late   { match path = /late; after_auth; over 0 block; }
           tidegate errors trap door late;""",
        "location /missing { root .; log_not_found off; }",
    )
    for path in ("/trap", "/door", "/late"):
        assert nginx.get(path).status >= 400
        assert nginx.get().status == 200
    assert nginx.statuses(2, "/missing") == [404, 403]


def test_the_upstream_can_name_a_requests_cost(nginx, app, start):
    start("tidegate_policy p { count requests cost=$upstream_http_x_cost; over 10 block; } tidegate p;")
    app.may_answer.set()
    for sent, cost in enumerate([0, 8, "unknown", 0, 1], 1):
        assert nginx.get("/login?200", {"Cost": cost}).status == 200
        ended(nginx, sent)
    assert nginx.get("/login?200").status == 429


def test_requests_in_flight_are_settled_across_a_reload(nginx, app, start):
    start(recipe("logins.conf"))
    guesses = [post(nginx, status) for status in [401] * 9 + [200]]
    wait.until(lambda: len(app.paths) == 10, "the guesses to arrive")
    nginx.reload()
    assert attempt(nginx, 200).status == 429

    app.may_answer.set()
    assert statuses(guess.read() for guess in guesses) == {401: 9, 200: 1}
    ended(nginx, 11)
    assert [attempt(nginx, 401).status for _ in range(2)] == [401, 429]
