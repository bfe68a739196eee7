//! Which body a challenged client gets.

use tidegate_engine::challenge::asset;

use crate::common::request::Fake;
use crate::site::{START, Site, captcha, newcomer};

fn body(site: &Site, visitor: &Fake) -> String {
    site.at(START)
        .challenge(visitor, None, [1; 12])
        .parts
        .concat()
}

#[test]
fn html_is_sent_unless_accept_rules_it_out() {
    let site = Site::new("");
    let (html, json, text) = ("text/html; charset=utf-8", "application/json", "text/plain");
    for (accept, expected) in [
        ("", html),
        ("*/*", html),
        ("text/*;q=0.001", html),
        ("application/json, TEXT/HTML ; q=0.5", html),
        ("*/*;q=0, text/html", html),
        ("application/json", json),
        ("application/*", json),
        ("*/*, text/html;q=0", json),
        ("*/*, text/*; Q=0.000", json),
        ("text/plain", text),
        ("image/png, text/htmlx", text),
        ("*/*;q=0", text),
    ] {
        let sent = site
            .at(START)
            .challenge(&newcomer().with("accept", accept), None, [1; 12]);
        assert_eq!(sent.media_type, expected, "{accept}");
    }
    let sent = body(&site, &newcomer().with("accept", json));
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&sent).unwrap()["error"],
        "challenge"
    );
}

#[test]
fn the_language_is_the_one_that_the_browser_likes_best() {
    let site = Site::new("");
    for (languages, expected) in [
        ("", "en"),
        ("de", "en"),
        ("zhx", "en"),
        ("zh;q=0", "en"),
        ("en-US,zh;q=0.9", "en"),
        ("zh-CN,zh;q=0.9,en;q=0.8", "zh"),
        ("de, en;q=0.45, ZH-tw;q=0.5", "zh"),
    ] {
        let page = body(&site, &newcomer().with("accept-language", languages));
        assert!(
            page.contains(&format!("<html lang=\"{expected}")),
            "{languages}"
        );
        assert!(page.contains(&format!("data-language=\"{expected}\"")));
    }
}

#[test]
fn only_get_and_head_may_be_reloaded() {
    for (method, form) in [
        ("GET", false),
        ("HEAD", false),
        ("POST", true),
        ("PUT", true),
    ] {
        let mut visitor = newcomer();
        visitor.method = method;
        let page = body(&Site::new(""), &visitor);
        assert_eq!(page.contains("data-form"), form, "{method}");
    }
}

#[test]
fn an_own_page_gets_the_script_at_the_end_of_its_body() {
    let page = body(&Site::new("page=own.html"), &newcomer());
    assert!(page.starts_with("<body>Ours<script "), "{page}");
    assert!(page.ends_with("></script>\n</BODY></html>"), "{page}");
}

#[test]
fn the_page_and_all_its_files_weigh_under_15_kb() {
    let (site, turnstile) = (Site::new(""), captcha("turnstile"));
    let visitor = newcomer().with("accept-language", "zh");
    let mut weight = site
        .at(START)
        .challenge(&visitor, Some(&turnstile), [1; 12])
        .parts
        .concat()
        .len();
    for name in ["page.js", "worker.js", "captcha.js", "page.css", "icon.svg"] {
        weight += asset(name.as_bytes()).unwrap().parts.concat().len();
    }
    assert!(weight < 15_000, "{weight}");
}
