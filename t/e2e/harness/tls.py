"""TLS servers inside an nginx, which log each request's fingerprints."""

import json
import socket
import ssl
import subprocess

from . import wait
from .http1 import Connection
from .nginx import COMMAND, Nginx, free_port

NAMES = ("ja3", "ja3_string", "ja3n", "ja4")
FACTS = ("remote_port", "server_name", "server_protocol", "ssl_protocol", "ssl_session_reused", "uri")
LOGGED = {name: f"$tidegate_{name}" for name in NAMES} | {name: f"${name}" for name in FACTS}
# Put into the http block, this has the TLS servers log every request.
LOG = f"log_format prints escape=json '{json.dumps(LOGGED)}';"


def fingerprints_of(records: bytes) -> dict[str, str]:
    """What `tidegate fingerprint` makes of a client's bytes."""
    command = [COMMAND, "fingerprint", "--json", "-"]
    return json.loads(subprocess.run(command, input=records, stdout=subprocess.PIPE, check=True).stdout)


def prints(entry: dict[str, str]) -> dict[str, str]:
    """The fingerprints in a line of the log."""
    return {name: entry[name] for name in NAMES}


def certify(nginx: Nginx, name: str, *options: str) -> None:
    """Makes NAME.key and NAME.pem, which is self-signed unless openssl's options say otherwise."""
    make = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}"
    make += f" -keyout {name}.key -out {name}.pem"
    subprocess.run([*make.split(), *options], cwd=nginx.dir, check=True, capture_output=True)


class Site:
    """The servers default.test, one.test and two.test on one port, each with a TLS context of its own."""

    def __init__(self, nginx: Nginx) -> None:
        self.nginx = nginx
        while (port := free_port()) == nginx.port:
            pass
        self.port = port
        certify(nginx, "test")

    def config(self, http: str = LOG, server: str = "", *, default: str | None = None) -> str:
        """The inside of the http block. `default` replaces the inside of the default server."""
        body = f"""
            ssl_certificate test.pem; ssl_certificate_key test.key;
            location / {{ empty_gif; }}
            {"access_log prints.log prints;" if LOG in http else ""}
            {server}
        """
        listen = f"listen 127.0.0.1:{self.port}"
        # The default server stands in the middle, so that neither end of the list can pass for it.
        return f"""
            ssl_protocols TLSv1.2 TLSv1.3;
            {http}
            server {{ {listen}; server_name one.test; {body} }}
            server {{ {listen} default_server ssl http2; server_name default.test; {default or body} }}
            server {{ {listen}; server_name two.test; {body} }}
        """

    def start(self, http: str = LOG, server: str = "", *, workers: int = 1) -> None:
        self.nginx.start(self.config(http, server), workers=workers)

    def connect(self, context: ssl.SSLContext, session: ssl.SSLSession | None = None) -> Connection:
        connection = Connection(self.port)
        connection.reader.close()
        connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.socket = context.wrap_socket(
            connection.socket, server_hostname="one.test", session=session
        )
        connection.reader = connection.socket.makefile("rb")
        return connection

    def logged(self, count: int = 0) -> list[dict[str, str]]:
        """The requests so far, once there are at least `count`."""
        log = self.nginx.dir / "prints.log"
        wait.until(lambda: log.read_text().count("\n") >= count, f"{count} lines in the access log")
        return [json.loads(line) for line in log.read_text().splitlines()]


def client_context(*protocols: str, version: ssl.TLSVersion = ssl.TLSVersion.TLSv1_3) -> ssl.SSLContext:
    """For a client that trusts any certificate, and offers these ALPN protocols."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.maximum_version = version
    # A cheap curve, whichever the system prefers.
    context.set_ecdh_curve("prime256v1")
    if protocols:
        context.set_alpn_protocols(protocols)
    return context
