"""How the tidegate command reaches the API, and what it makes of a server that misbehaves."""

import json
import socket
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness.command import Command
from harness.nginx import Nginx, free_port
from harness.operating import LOCATIONS, TOKEN
from harness.tls import certify

POLICY = "tidegate_policy pages { over 1 block for=10m; } tidegate pages;"


@pytest.fixture
def tidegate(nginx: Nginx) -> Command:
    return Command(nginx)


@pytest.fixture
def socket_path() -> Iterator[Path]:
    """Short enough for a socket's name."""
    with tempfile.TemporaryDirectory() as directory:
        yield Path(directory, "api")


def test_https_checks_the_certificate(nginx, tidegate):
    certify(nginx, "authority")
    certify(nginx, "stranger")
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    certify(nginx, "site", "-CA", "authority.pem", "-CAkey", "authority.key", *extensions)
    nginx.start(POLICY, f"ssl_certificate site.pem; ssl_certificate_key site.key; {LOCATIONS}", listen="ssl")
    api = ["--api", f"https://127.0.0.1:{nginx.port}/tidegate"]
    assert "is blocked" in tidegate("ban", "192.0.2.1", *api, "--ca-file", "authority.pem")
    assert "1 banned" in tidegate("status", *api, SSL_CERT_FILE="authority.pem")
    assert "--ca-file" in tidegate("status", *api, code=3)
    assert "certificate" in tidegate("status", *api, code=3, TIDEGATE_CA_FILE="stranger.pem")
    other_name = ["--api", f"https://localhost:{nginx.port}/tidegate", "--ca-file", "authority.pem"]
    assert "not valid for name" in tidegate("status", *other_name, code=3)
    assert "no PEM certificate" in tidegate("status", *api, "--ca-file", "site.key", code=2)


def test_a_unix_socket(nginx, tidegate, socket_path):
    nginx.start(
        f"{POLICY} server {{ listen unix:{socket_path}; location / {{ tidegate_api token=token; }} }}"
    )
    assert "is blocked" in tidegate("ban", "127.0.0.1", TIDEGATE_API=f"unix:{socket_path}")
    assert nginx.get().status == 429
    nginx.reload(http=POLICY, server=f"listen unix:{socket_path}; {LOCATIONS}")
    assert "lifted 1 hold" in tidegate("unban", "127.0.0.1", TIDEGATE_API=f"unix:{socket_path}:/tidegate/")
    assert nginx.get().status == 200
    # It removes its socket, which has to be there still.
    nginx.stop()


def test_the_token_comes_from_a_file_or_the_environment(nginx, tidegate):
    nginx.start(POLICY, LOCATIONS)
    tidegate("status", TIDEGATE_TOKEN_FILE=None, TIDEGATE_TOKEN=f"{TOKEN}\r\n")
    tidegate.token_file.write_bytes(f"\ufeff# for the API\r\n\r\n {TOKEN} \r\n".encode())
    tidegate("status", TIDEGATE_TOKEN="the file wins")
    assert "no token" in tidegate("status", code=2, TIDEGATE_TOKEN_FILE=None)
    assert '"missing"' in tidegate("status", "--token-file", "missing", code=2)
    tidegate.token_file.write_text(TOKEN[::-1])
    assert "refused the token" in tidegate("status", code=4)
    # That call was counted, so the policy answers the next.
    assert "the token is wrong" in tidegate("status", code=4)


def test_an_address_that_is_not_the_api(nginx, tidegate):
    moved = "location /moved/ { return 302 /tidegate/v1/status; } location /other/ { return 200 '{}'; }"
    nginx.start(POLICY, LOCATIONS + moved)
    assert "TIDEGATE_API" in tidegate("status", code=2, TIDEGATE_API=None)
    assert "invalid address" in tidegate("status", code=2, TIDEGATE_API=f"127.0.0.1:{nginx.port}")
    assert "refused" in tidegate("status", code=3, TIDEGATE_API=f"http://127.0.0.1:{free_port()}/")
    for path, message in ("", "200 OK"), ("moved", "302 Found"), ("other", "missing field"):
        assert message in tidegate("status", code=3, TIDEGATE_API=f"http://127.0.0.1:{nginx.port}/{path}")
    tidegate("status", ALL_PROXY=f"http://127.0.0.1:{free_port()}")


def test_a_silent_server_times_out(tidegate, socket_path):
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(str(socket_path))
        unix.listen(0)
        # The first call fills the socket's backlog, so the second cannot even connect.
        for api in f"http://127.0.0.1:{tcp.getsockname()[1]}", f"unix:{socket_path}", f"unix:{socket_path}":
            assert "no answer within 1 s" in tidegate("status", "--timeout", "1", code=3, TIDEGATE_API=api)


def test_no_answer_can_control_the_terminal(nginx, tidegate):
    """The real API escapes keys itself, so these answers are forged."""
    text = "\x1b[2J\x9b2J\x07\r\x7f\u202e"
    hold = {"policy": text, "key": text, "action": text, "until": "2030-01-01T00:00:00Z", "manual": False}
    holds, problem = (
        json.dumps(it, ensure_ascii=False) for it in ({"holds": [hold], "next": None}, {"error": text})
    )
    (nginx.dir / "holds").write_text(holds, "utf-8")
    (nginx.dir / "problem").write_text(problem, "utf-8")
    forged = """
        location = /tidegate/v1/holds { alias holds; }
        location = /tidegate/v1/explain { error_page 400 /problem; return 400; }
        location = /problem { alias problem; }
    """
    nginx.start("", forged)
    for said in tidegate("holds"), tidegate("explain", "192.0.2.1", code=1), tidegate("holds", "--json"):
        assert "[2J" in said
        assert all(" " <= character <= "~" for character in said.replace("\n", ""))
    assert tidegate.json("holds")["holds"] == [hold]
