//! `learn`, `evaluate`, and the replay of the profile's fields.

use std::fs;

use fastrand::Rng;
use serde_json::json;

use crate::harness::{Site, assert_has, gets, line, replay};

const PROFILE: &str = "tidegate_profile sensitive=/login,/stock model=site.model;";
const ODD: &str = "tidegate_policy odd { match score >= 80; over 0 block; }";

/// Browsers that each see a few pages with their images. Every tenth calls itself `agent`.
fn shoppers(count: u32, agent: &str) -> String {
    let (mut rng, mut log) = (Rng::with_seed(1), String::new());
    for shopper in 0..count {
        let ip = format!("10.0.{}.{}", shopper / 256, shopper % 256);
        let agent = if shopper % 10 == 0 { agent } else { "Firefox" };
        let mut second = rng.i64(0..3600);
        for page in 0..rng.u8(1..8) {
            let path = if page == 1 {
                "/login".into()
            } else {
                format!("/{page}")
            };
            log += &line(&ip, second, &format!("GET {path}"), 200, agent);
            for image in 0..rng.u8(2..8) {
                log += &line(&ip, second, &format!("GET /{page}/{image}.png"), 200, agent);
            }
            second += rng.i64(1..60);
        }
    }
    log
}

/// Login and stock in turn, every five seconds.
fn prober() -> String {
    let call = |at: i64| {
        let (request, status) = [("POST /login", 401), ("GET /stock", 200)][at as usize % 2];
        line("192.0.2.9", 5 * at, request, status, "Firefox")
    };
    (0..100).map(call).collect()
}

#[test]
fn a_learned_model_stops_the_prober_that_was_in_its_logs_and_no_shopper() {
    let site = Site::new(
        format!("{PROFILE} {ODD}"),
        shoppers(200, "Firefox") + &prober(),
    );
    let printed = site.printed(&["learn", "-c", "nginx.conf", "a.log", "-o", "site.model"]);
    assert_has(&printed, "Learned from 201 sources");
    assert_has(&printed, "   80        1    0.5%");
    let odd = &site.json(&["a.log"])["policies"]["odd"];
    assert_eq!(odd["keys_hit"], 1);
    assert!(odd["actions"]["block"].as_u64() > Some(85), "{odd}");
    assert_has(&site.text(&["a.log"]), "192.0.2.9");
}

#[test]
fn a_model_depends_on_neither_the_user_agents_nor_how_the_profile_is_given() {
    let site = Site::new(PROFILE, shoppers(50, "Firefox")).with("b.log", shoppers(50, "Googlebot"));
    site.printed(&["learn", "-c", "nginx.conf", "-", "-o", "a"]);
    let site = site.with("b", "an older model");
    site.printed(&["learn", "--sensitive", "/stock,/login", "b.log", "-o", "b"]);
    assert_eq!(site.read("a"), site.read("b"));
    assert_eq!(fs::read_dir(&site.0).unwrap().count(), 5);
}

#[test]
fn a_client_that_left_is_no_error_in_a_model() {
    let usual_errors = |status: u16| {
        let log = shoppers(50, "Firefox").replace("\" 200 ", &format!("\" {status} "));
        let printed = Site::new("", log).printed(&["learn", "a.log", "-o", "m"]);
        let row = printed.lines().find_map(|line| line.strip_prefix("errors"));
        row.unwrap().trim().parse::<u8>().unwrap()
    };
    assert_eq!(usual_errors(499), 0);
    assert!(usual_errors(404) > 80);
}

#[test]
fn a_log_with_many_sources_is_sampled() {
    let one = |at: u32| {
        line(
            &format!("10.0.{}.{}", at / 256, at % 256),
            0,
            "GET /",
            200,
            "-",
        )
    };
    let site = Site::new("", String::from_iter((0..10_500).map(one)));
    let printed = site.printed(&["learn", "a.log", "-o", "m"]);
    assert_has(&printed, "a sample of 10,000 sources in 10,500 requests");
}

#[test]
fn learn_names_what_is_wrong_and_loses_nothing() {
    let log = shoppers(19, "Firefox");
    let site = Site::new("", &log)
        .with("b.log.1", "kept")
        .with("m", "kept");
    let site = site.with("bare", "192.0.2.1 1738166400.000 /\n");
    let bare = "--log-format=$remote_addr $msec $request_uri";
    for (args, cause) in [
        (
            &["a.log", "-o", "m"][..],
            "19 sources to learn from, and a model needs at least 20",
        ),
        (&["a.log", "-o", "a.log"], "this file is an input"),
        (&["a.log", "-o", "b.log.1"], "this looks like a log"),
        (&["a.log", "-o", "none/m"], "its directory does not exist"),
        (
            &["a.log", "-o", "m", "--window", "2d"],
            "invalid window \"2d\"",
        ),
        (
            &["a.log", "-o", "m", "--key", "ja4"],
            "a.log has no $tidegate_ja4",
        ),
        (&["bare", "-o", "m", bare], "bare has no $status"),
    ] {
        let output = site.run(&[&["learn"], args].concat());
        assert_has(&String::from_utf8(output.stderr).unwrap(), cause);
        assert_eq!(output.status.code(), Some(1));
    }
    assert_eq!(
        ["a.log", "b.log.1", "m"].map(|name| site.read(name)),
        [&log, "kept", "kept"]
    );
}

#[test]
fn an_evaluation_repeats_and_finds_no_crawler_where_only_the_label_differs() {
    let site = Site::new("", shoppers(500, "Googlebot"));
    let evaluate =
        |seed| site.printed(&["evaluate", "--sensitive=/login", "--seed", seed, "a.log"]);
    let printed = evaluate("1");
    assert!(printed == evaluate("1") && printed.replace("seed 1", "seed 2") != evaluate("2"));
    let row = |name: &str| -> Vec<f64> {
        let cells = printed.lines().find_map(|line| line.strip_prefix(name));
        let cells = cells.unwrap().split_whitespace();
        cells
            .map(|it| it.trim_end_matches('%').parse().unwrap())
            .collect()
    };
    let crawlers = row("self-declared crawlers (weak)");
    assert!(
        crawlers[0] == 50.0 && (0.35..0.65).contains(&crawlers[1]),
        "{printed}"
    );
    for attack in ["simulated slow floods", "simulated credential stuffing"].map(row) {
        assert!(attack[2] >= 90.0 && attack[4] < attack[2], "{printed}");
    }
}

#[test]
fn replay_has_the_fields_with_errors_and_exempt_requests() {
    let blocked = |more: &str, tests: &str| {
        let conf = format!(
            "tidegate_profile sensitive=/login,/stock; {more}
             tidegate_policy p {{ match profile:requests >= 20; {tests} over 0 block; }}"
        );
        let report = replay(conf, shoppers(50, "Firefox") + &prober());
        json!([
            report["policies"]["p"]["matched"],
            report["policies"]["p"]["keys_hit"]
        ])
    };
    let sensitive = "match profile:sensitive >= 90;";
    assert_eq!(blocked("", sensitive), json!([81, 1]));
    assert_eq!(
        blocked("tidegate_exempt path = /stock;", sensitive),
        json!([40, 1])
    );
    let errors = "match profile:errors >= 45;";
    assert_eq!(
        blocked("tidegate_exempt path = /login;", errors),
        json!([41, 1])
    );
    // A blocked login is no error of the site's, so the share sinks to the threshold.
    assert!(blocked("", errors)[0].as_u64() < Some(60));
}

#[test]
fn replay_names_a_profile_that_the_log_cannot_feed_and_a_missing_model() {
    let conf =
        "tidegate_profile key=ja4; tidegate_policy p { match profile:errors >= 1; over 0 drop; }";
    assert_has(
        &Site::new(conf, gets(0..3)).text(&["a.log"]),
        "it needs ja4",
    );
    Site::new(format!("{PROFILE} {ODD}"), gets(0..3))
        .assert_refused(&["a.log"], "cannot read model");
}
