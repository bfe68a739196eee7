"""Behaviour profiles and scores, in a real nginx."""

import json

import pytest

from harness.command import Command, run_on_files
from harness.nginx import ROOT
from harness.operating import LOCATIONS, Operator

MODEL = ROOT / "t/conf/files/model-v1.json"
PROFILE = "tidegate_profile sensitive=/login,/api/stock/*"
SHOWN = "add_header Features $tidegate_features always; add_header Score $tidegate_score always;"
SLOW = "tidegate_policy p { match profile:requests >= 20; match profile:sensitive >= 90; over 0 block; }"
ODD = "tidegate_policy p { match score >= 80; over 0 block; }"
SHOPPING = ["/", "/a.css", "/login", "/login"] + [
    path for item in range(5) for path in (f"/item/{item}", *(f"/{item}/{n}.jpg" for n in range(5)))
]


def features(response):
    return json.loads(response.headers["features"])


def test_a_client_of_login_and_stock_is_stopped_across_workers_and_a_shopper_is_not(nginx):
    nginx.start(f"{PROFILE}; {SLOW} tidegate p;", workers=4)
    probes = [nginx.get(path, source="127.0.0.2") for path in ["//login", "/api/stock/1"] * 15]
    assert [answer.status for answer in probes] == [200] * 19 + [429] * 11
    assert len({answer.worker for answer in probes}) > 1
    assert {nginx.get(path, source="127.0.0.3").status for path in SHOPPING} == {200}


def test_every_request_counts_once_without_any_policy(nginx):
    nginx.start(
        f"{PROFILE}; {SHOWN} log_subrequest on; log_not_found off;",
        """
        location = /login { try_files /none /elsewhere; }
        location = /mirrored { mirror /missing; empty_gif; }
        location = /missing { root .; }
        location = /early { add_header Quiet 1; return 403; }
        location = /down { return 503; }
        """,
    )
    client = nginx.connect()
    paths = ["/login", "/mirrored", "/missing", "/early", "/down", "/a.png", "/a.png", "/a.png", "/"]
    assert [client.get(path).status for path in paths[:5]] == [200, 200, 404, 403, 503]
    for path in paths[5:]:
        client.get(path)
    assert nginx.get("/../no").status == 400
    last = client.get("/")
    seen = features(last)
    assert seen.pop("regularity") in range(101)
    # Two paths can share a digest.
    assert seen.pop("spread") in (60, 70)
    assert seen == {"requests": 10, "sensitive": 10, "static": 30, "errors": 20}
    assert "score" not in last.headers


def test_the_modules_own_refusals_are_requests_and_no_errors(nginx):
    nginx.start(f"{PROFILE}; {SHOWN} tidegate_policy p {{ over 1 block; }} tidegate p;")
    assert nginx.statuses(4) == [200, 429, 429, 429]
    seen = features(nginx.get())
    assert (seen["requests"], seen["errors"]) == (5, 0)


def test_the_variables_are_empty_without_a_profile_or_a_source(nginx):
    nginx.start(f"{SHOWN} tidegate_policy p {{ over 9 block; }} tidegate p;")
    assert not {"features", "score"} & nginx.get().headers.keys()
    nginx.reload(http=f"{SHOWN} tidegate_profile key=header:X-Key,$tidegate_features;")
    assert "features" not in nginx.get().headers
    assert [features(nginx.get("/", {"X-Key": key}))["requests"] for key in "aba"] == [1, 1, 2]


def test_a_new_model_takes_over_the_statistics_and_a_damaged_one_changes_nothing(nginx):
    nginx.start(f"{PROFILE}; {SHOWN}")
    nginx.statuses(30, "/login")
    nginx.reload(http=f"{PROFILE} model={MODEL}; {SHOWN} {ODD} tidegate p;")
    assert nginx.get("/login").status == 429
    (nginx.dir / "cut.model").write_bytes(MODEL.read_bytes()[:300])
    nginx.fail_to_reload("invalid model .* it is damaged", http=f"{PROFILE} model=cut.model;")
    assert features(nginx.get())["requests"] == 32


@pytest.mark.parametrize("whom", ["ip=127.0.0.2", "ip=127.0.0.0/24", "policy=p&key=127.0.0.2"])
def test_explain_says_what_raised_a_score_and_a_release_clears_it(nginx, whom):
    operator = Operator(nginx)
    nginx.start(f"{PROFILE} model={MODEL}; {SHOWN} {ODD} tidegate p;", LOCATIONS)
    assert {nginx.get(path, source="127.0.0.3").status for path in SHOPPING} == {200}
    last = [nginx.get("/login", source="127.0.0.2") for _ in range(20)][-1]
    assert last.status == 429

    profile = operator.call("GET", f"v1/explain?{whom}")["profile"]
    assert (profile["key"], profile["features"]) == ("127.0.0.2", features(last))
    assert profile["score"] == int(last.headers["score"]) == sum(it["points"] for it in profile["reasons"])
    raised = {it["feature"]: (it["value"], it["usual"]) for it in profile["reasons"]}
    raised.pop("regularity", None)
    assert raised == {"sensitive": (100, 2), "static": (0, 83), "spread": (5, 99)}

    operator.call("DELETE", f"v1/holds?{whom}")
    assert nginx.get("/login", source="127.0.0.2").status == 200


def test_the_command_says_what_raised_a_score(nginx):
    tidegate = Command(nginx)
    nginx.start(f"{PROFILE} model={MODEL}; {ODD.replace('block', 'block for=1h')} tidegate p;", LOCATIONS)
    nginx.connect("127.0.0.2").pipeline(["/login"] * 20)
    said = tidegate("explain", "127.0.0.2")
    assert said.startswith("127.0.0.2 is blocked by p")
    assert "profile of 127.0.0.2: requests 20, sensitive 100, static 0, errors 0," in said
    assert "score: 92\n    31 from sensitive, which is 100 where 2 is usual\n" in said


def test_a_model_learned_from_nginxs_log_gives_the_same_verdicts_in_replay(nginx):
    nginx.start(f"{PROFILE};", "access_log before.log;")
    for shopper in range(10, 40):
        nginx.connect(f"127.0.0.{shopper}").pipeline(SHOPPING)
    nginx.access_log("before.log", 30 * len(SHOPPING))
    run_on_files(nginx, "learn", "-c", "nginx.conf", "before.log", "-o", "site.model")

    nginx.reload(http=f"{PROFILE} model=site.model; {ODD} tidegate p;", server="access_log after.log;")
    assert nginx.connect("127.0.0.3").pipeline(SHOPPING) == {200: len(SHOPPING)}
    blocked = nginx.connect("127.0.0.2").pipeline(["/login"] * 30)[429]
    nginx.access_log("after.log", 30 + len(SHOPPING))
    report = json.loads(run_on_files(nginx, "replay", "-c", "nginx.conf", "--json", "after.log"))
    assert 15 < blocked == report["policies"]["p"]["actions"]["block"]
    assert "[warn]" not in nginx.log()
