"""A client that answers challenges as the page's script does."""

import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from typing import Self

from .http1 import Response
from .nginx import Nginx

ANSWER = "/.tidegate/answer"


def zero_bits(challenge: str, nonce: str) -> int:
    digest = hashlib.sha256((challenge + nonce).encode()).digest()
    return 256 - int.from_bytes(digest).bit_length()


def nonce_for(challenge: str, fits: Callable[[int], bool]) -> str:
    """The first nonce whose number of zero bits fits."""
    return next(str(n) for n in count() if fits(zero_bits(challenge, str(n))))


def attribute(page: Response, name: str) -> str:
    found = re.search(rf'data-{name}="([^"]*)"', page.body.decode())
    assert found, page
    return found[1]


def solve(page: Response) -> tuple[str, str]:
    """The page's challenge, and its solution."""
    challenge, difficulty = attribute(page, "challenge"), int(attribute(page, "difficulty"))
    return challenge, nonce_for(challenge, lambda bits: bits >= difficulty)


def answer_body(challenge: str, answer: str) -> bytes:
    return json.dumps({"challenge": challenge, "answer": answer}).encode()


def pass_of(response: Response) -> str:
    """The cookie that the response sets, as a browser would send it back."""
    return response.headers["set-cookie"].split(";")[0]


@dataclass(frozen=True)
class Visitor:
    """Each of its requests has a connection of its own."""

    nginx: Nginx
    host: str = "shop.test"
    agent: str = "Browser/1"
    source: str = "127.0.0.1"
    cookie: str = ""

    def head(self, method: str, path: str, *headers: str) -> bytes:
        own = (f"Host: {self.host}", f"User-Agent: {self.agent}", f"Cookie: {self.cookie}")
        return "\r\n".join((f"{method} {path} HTTP/1.1", *own, *headers, "", "")).encode()

    def exchange(self, data: bytes) -> Response:
        with self.nginx.connect(self.source) as connection:
            connection.send(data)
            return connection.read()

    def get(self, path: str = "/", *headers: str) -> Response:
        return self.exchange(self.head("GET", path, *headers))

    def posting(self, body: bytes, *headers: str) -> bytes:
        """The whole request that posts this body as an answer."""
        framing = ("Content-Type: application/json", f"Content-Length: {len(body)}")
        return self.head("POST", ANSWER, *framing, *headers) + body

    def answer(self, challenge: str, answer: str, *headers: str) -> Response:
        return self.exchange(self.posting(answer_body(challenge, answer), *headers))

    def earn(self) -> str:
        """Is challenged, does the work, and returns the pass."""
        return pass_of(self.answer(*solve(self.get())))

    def with_pass(self) -> Self:
        return replace(self, cookie=self.earn())
