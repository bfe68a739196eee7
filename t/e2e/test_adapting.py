"""Forgiveness, strikes, sales and `adaptive`, on a clock that the test sets."""

from datetime import UTC, datetime, timedelta

import pytest

from harness.faketime import fake_time

LIMITS = "add_header Limit $tidegate_limit always; add_header Action $tidegate_action always;"


class Clock:
    """Both of nginx's clocks, which stand still between changes."""

    def __init__(self, file):
        self._file = file
        self.set("2027-01-04T16:00:00Z")

    def set(self, moment):
        self._now = datetime.fromisoformat(moment)
        self.skip()

    def skip(self, **time):
        self._now += timedelta(**time)
        fresh = self._file.with_suffix(".new")
        fresh.write_text(f"{self._now.astimezone(UTC):%F %T}")
        fresh.replace(self._file)


@pytest.fixture
def clock(nginx):
    file = nginx.dir / "clock"
    fake_time(
        nginx,
        FAKETIME_TIMESTAMP_FILE=str(file),
        FAKETIME_NO_CACHE="1",
        FAKETIME_DONT_FAKE_MONOTONIC="0",
        TZ="UTC",
    )
    return Clock(file)


def start(nginx, policies):
    nginx.start(f"{LIMITS} {policies}", workers=4)


def actions(nginx, times, source):
    return [nginx.get(source=source).headers["action"] for _ in range(times)]


def test_a_quiet_office_is_forgiven_and_a_hammering_client_is_not(nginx, clock):
    start(
        nginx,
        "tidegate_policy p { window 30m; over 10 observe; over 20 block for=1h; forgive 5m; } tidegate p;",
    )
    office, bot = "127.0.0.1", "127.0.0.2"
    for source in (office, bot):
        assert actions(nginx, 21, source=source)[-2:] == ["observe", "block"]

    seen = {}
    for minute in range(1, 60):
        clock.skip(minutes=1)
        assert actions(nginx, 2, source=bot) == ["block"] * 2
        if minute in (4, 5, 10):
            seen[minute] = actions(nginx, 10 if minute == 10 else 1, source=office)
    assert seen == {4: ["block"], 5: ["observe"], 10: ["pass"] * 10}
    assert [event for event in nginx.events() if event.startswith("forgive")] == [
        f"forgive policy=p key={office} count=11 until=2027-01-04T17:00:00Z client={office}",
        f"forgive policy=p key={office} count=1 until=- client={office}",
    ]
    clock.skip(minutes=1)
    assert actions(nginx, 1, source=bot) == ["pass"]


def test_a_returning_attacker_is_known_on_another_site(nginx, clock):
    nginx.start(
        f"""tidegate_reputation;
            tidegate_policy shop {{ over 3 block for=10m escalate=2 max=30m; }}
            tidegate_policy known {{ match strikes >= 3; over 0 challenge; }}
            {LIMITS} add_header Strikes $tidegate_strikes always;
            server {{
                listen 127.0.0.1:{nginx.port};
                server_name blog;
                location / {{ tidegate known; empty_gif; }}
            }}""",
        "tidegate shop;",
        workers=4,
        listen="default_server",
    )

    def blog(source="127.0.0.1"):
        with nginx.connect(source) as connection:
            connection.send(b"GET / HTTP/1.1\r\nHost: blog\r\n\r\n")
            headers = connection.read().headers
        return headers["action"], headers["strikes"]

    for strikes, minutes in enumerate([10, 20, 30]):
        assert blog() == ("pass", str(strikes))
        assert nginx.statuses(3) == [200] * 3
        assert nginx.get().headers["retry-after"] == str(minutes * 60)
        clock.skip(minutes=minutes + 2)
    assert blog() == ("challenge", "3")
    assert blog("127.0.0.2") == ("pass", "0")
    nginx.reload()
    assert blog() == ("challenge", "3")
    clock.skip(days=3)
    assert blog() == ("pass", "0")


def test_a_sale_follows_the_local_calendar(nginx, clock):
    start(
        nginx,
        """tidegate_policy p {
               scale 3 22:00-05:59 days=sat tz=Europe/Berlin;
               scale 2 dates=2027-03-28..2027-03-29 tz=Europe/Berlin;
               window 1s;
               over 4 block;
           }
           tidegate p;""",
    )
    for moment, limit in [
        ("2027-03-27T21:59:59+01:00", 4),
        ("2027-03-27T22:00:00+01:00", 12),
        ("2027-03-28T00:00:00+01:00", 12),
        ("2027-03-28T05:59:59+02:00", 12),
        ("2027-03-28T06:00:00+02:00", 8),
        ("2027-03-29T23:59:59+02:00", 8),
        ("2027-03-30T00:00:00+02:00", 4),
    ]:
        clock.set(moment)
        assert nginx.statuses(limit + 1) == [200] * limit + [429], moment


@pytest.mark.parametrize(
    ("busy", "newcomers", "limit", "refused"),
    [(20, 0, 18, 0), (1, 0, 6, 3), (0, 100, 6, 0)],
    ids=["all regulars", "one regular", "a crowd"],
)
def test_adaptive_follows_the_regulars_alone(nginx, clock, busy, newcomers, limit, refused):
    start(nginx, "tidegate_policy p { key arg:k; adaptive baseline=12m; over 6 block; } tidegate p;")

    def minute(rates):
        with nginx.connect() as connection:
            seen = connection.pipeline(f"/?k={key}" for key, rate in enumerate(rates) for _ in range(rate))
        clock.skip(minutes=1)
        return seen

    for _ in range(14):
        assert minute([3] * 20) == {200: 60}
    rush = [9] * busy + [3] * (20 - busy) + [5] * newcomers
    minute(rush)

    assert {nginx.get(f"/?k=probe{n}").headers["limit"] for n in range(20)} == {str(limit)}
    assert minute(rush)[429] == refused
