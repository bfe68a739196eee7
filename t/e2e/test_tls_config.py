"""Fingerprints as fields, keys and variables, and when nginx collects them."""

import os
import ssl

import pytest

from harness.hello import get, hello, records
from harness.http1 import request
from harness.http2 import Http2
from harness.nginx import MODULE
from harness.tls import LOG, NAMES, client_context, fingerprints_of, prints

FIELDS = ["ja3", "ja3n", "ja4"]
ONE, SHUFFLED, OTHER = hello((1000, b""), (2000, b"")), hello((2000, b""), (1000, b"")), hello()
HEADER = "add_header Print $tidegate_ja4 always;"


def value(field, message):
    return fingerprints_of(records(message))[field]


@pytest.mark.parametrize("field", FIELDS)
def test_a_field_matches(site, field):
    (site.nginx.dir / "prints.txt").write_text(f"# bots\r\n{value(field, ONE)}\r\n")
    site.start(f"""
        tidegate_policy equal  {{ match path = /equal; match {field} = {value(field, ONE).upper()};
                                  over 0 block; }}
        tidegate_policy listed {{ match path = /listed; match {field} in prints.txt; over 0 block; }}
        tidegate equal listed;
    """)
    for path in ("/equal", "/listed"):
        statuses = [get(site.port, message, path) for message in (ONE, SHUFFLED, OTHER)]
        assert statuses == [429, 200 if field == "ja3" else 429, 200]
        assert site.nginx.get(path).status == 200


@pytest.mark.parametrize("field", FIELDS)
def test_a_key_counts_across_connections_and_workers(site, field):
    site.start(f"tidegate_policy p {{ key {field}; window 1h; over 3 block; }} tidegate p;", workers=2)

    assert [get(site.port, ONE) for _ in range(4)] == [200, 200, 200, 429]
    assert get(site.port, SHUFFLED) == (200 if field == "ja3" else 429)
    assert get(site.port, OTHER) == 200
    assert f"key={value(field, ONE)} " in site.nginx.events()[0]
    assert site.nginx.statuses(5) == [200] * 5


def test_an_exemption(site):
    site.start(
        f"tidegate_policy p {{ over 0 block; }} tidegate p; tidegate_exempt ja4 = {value('ja4', ONE)};"
    )
    assert [get(site.port, ONE), get(site.port, OTHER), site.nginx.get().status] == [200, 429, 429]


@pytest.mark.parametrize("name", NAMES)
def test_if_can_read_a_variable(site, name):
    site.start("", f'if ($tidegate_{name} = "{value(name, ONE)}") {{ return 403; }}')
    assert [get(site.port, ONE), get(site.port, OTHER)] == [403, 200]


def test_plain_http_has_none(site):
    site.nginx.start(site.config(), "access_log prints.log prints;")
    site.nginx.get()
    assert prints(site.logged(1)[0]) == dict.fromkeys(NAMES, "")


def test_a_default_server_that_rejects_handshakes(site):
    site.nginx.start(site.config(default="ssl_reject_handshake on;"))
    with pytest.raises(ConnectionError):
        get(site.port, ONE)
    with site.connect(client_context()) as connection:
        connection.send(b"GET / HTTP/1.1\r\nHost: one.test\r\n\r\n")
        assert connection.read().status == 200
    assert site.logged(1)[0]["ja4"].startswith("t13d")


def test_interleaved_connections_keep_their_own(site):
    site.start(HEADER)
    with (
        site.connect(client_context(version=ssl.TLSVersion.TLSv1_2)) as old,
        site.connect(client_context("h2")) as new,
    ):
        streams = Http2(new.socket)
        seen = {(old.get().headers["print"], streams.get().headers["print"]) for _ in range(5)}
    assert [(a[:4], a[8:10], b[:4], b[8:10]) for a, b in seen] == [("t12d", "00", "t13d", "h2")]


def test_a_request_logged_after_tls_has_shut_down(site):
    """nginx ends TLS before it lingers over a connection, and logs only after that."""
    site.start(LOG + HEADER + "lingering_close always; lingering_timeout 1m;")
    with site.connect(client_context()) as connection:
        response = connection.get("/", {"Connection": "close"})
        assert (connection.reader.read(), site.logged()) == (b"", [])
    assert site.logged(1)[0]["ja4"] == response.headers["print"]


def test_a_tls_upstream_sees_the_proxys_hello_and_the_log_the_clients(site):
    proxy = f"location /proxy {{ proxy_pass https://127.0.0.1:{site.port}/upstream; }}"
    # nginx never frees a session that it keeps for an upstream, which would be reported as a leak.
    site.start(LOG + "proxy_ssl_session_reuse off;", proxy)
    assert get(site.port, ONE, "/proxy") == 200

    seen = {entry["uri"]: entry["ja4"] for entry in site.logged(2)}
    assert seen["/proxy"] == value("ja4", ONE)
    assert seen["/upstream"] not in ("", seen["/proxy"])


@pytest.mark.parametrize(
    ("http", "collected"),
    [
        ("", False),
        ("tidegate_policy p { over 9 block; } tidegate p; add_header Action $tidegate_action;", False),
        ("tidegate_policy p { key ja3n; over 9 block; } tidegate p;", True),
        ("tidegate_policy p { match $tidegate_ja3 = x; over 9 block; } tidegate p;", True),
        ("map $tidegate_ja3_string $unused { }", True),
        ("log_format unused $TIDEGATE_JA3N;", True),
    ],
)
def test_hellos_are_collected_only_if_the_config_names_a_fingerprint(site, http, collected):
    """SSI looks a variable up by name while it serves, so it can look without being a use."""
    (site.nginx.dir / "probe.html").write_text('<!--# echo var="tidegate_ja4" default="absent" -->')
    site.start(http, "location = /probe.html { root .; ssi on; ssi_types *; }")
    with site.connect(client_context()) as connection:
        connection.send(b"GET /probe.html HTTP/1.0\r\n\r\n")
        body = connection.reader.read().partition(b"\r\n\r\n")[2]
    assert body.startswith(b"t13d" if collected else b"absent"), body


def fingerprint(site):
    with site.connect(client_context()) as connection:
        response = connection.get()
    assert response.status == 200
    return response.headers.get("print")


def test_reloads_turn_collection_on_and_off(site):
    site.start("")
    seen = []
    for http in (HEADER, HEADER, "", HEADER):
        site.nginx.reload(http=site.config(http))
        seen.append(fingerprint(site))
    assert seen[0].startswith("t13d")
    assert seen == [seen[0], seen[0], None, seen[0]]


def test_a_connection_keeps_its_fingerprint_through_a_reload(site):
    site.start(HEADER)
    with site.connect(client_context()) as connection:
        before = connection.get().headers["print"]
        # With the second request begun, the old worker has to finish it.
        connection.send(request() + request()[:-2])
        connection.read()
        site.nginx.reload(http=site.config(""))
        connection.send(b"\r\n")
        assert connection.read().headers["print"] == before


def test_a_reload_may_remove_the_module_and_another_bring_it_back(site):
    """OpenSSL goes on calling the module's free function for every connection that ends."""
    site.start(HEADER)
    before = fingerprint(site)

    site.nginx.reload(http=site.config(""), module=None)
    workers = site.nginx.workers()
    assert [fingerprint(site) for _ in range(5)] == [None] * 5
    assert site.nginx.workers() == workers

    site.nginx.reload(http=site.config(HEADER), module=MODULE)
    assert fingerprint(site) == before


@pytest.mark.skipif("TIDEGATE_ECHO_MODULE" not in os.environ, reason="needs Debian's nginx")
@pytest.mark.parametrize("way", ["removed", "refused"])
def test_the_module_comes_back_after_another_took_its_place(site, way):
    """The module stays in memory when nginx lets go of it, and with it the number that nginx gave it."""
    nginx = site.nginx
    if way == "removed":
        site.start(HEADER)
        nginx.reload(http=site.config(""), module=None)
    else:
        nginx.start(site.config(""), module=None)
        nginx.fail_to_reload("unknown directive", http="misspelt;", module=MODULE)
    nginx.reload(other_modules=[os.environ["TIDEGATE_ECHO_MODULE"]])

    policy = "tidegate_policy p { key ja4; window 1h; over 2 block; } tidegate p;"
    echo = "location /echo { echo_status 201; echo hello; }"
    nginx.reload(http=site.config(policy, echo), module=MODULE)
    assert [get(site.port, ONE, "/echo") for _ in range(3)] == [201, 201, 429]
