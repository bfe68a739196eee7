//! From a challenge to a pass, and how long and for whom that holds.

use tidegate_engine::challenge::{Answer, Kind, Refusal};
use tidegate_engine::time::{DAY, HOUR, MINUTE, SECOND};

use crate::site::{START, Site, captcha, newcomer, solve, token};

/// Each token that differs from this one in one character, or by being cut or padded.
fn damaged(token: &str) -> Vec<String> {
    let mut all = vec![
        format!("{token}A"),
        format!("{token}="),
        format!("{token}AAAA"),
    ];
    for at in 0..token.len() {
        all.push(token[..at].to_owned());
        let others = ('!'..='~').filter(|&c| c != ';' && !token[at..].starts_with(c));
        all.extend(others.map(|c| format!("{}{c}{}", &token[..at], &token[at + 1..])));
    }
    all
}

#[test]
fn a_solution_earns_a_cookie_that_scripts_cannot_read() {
    let (site, visitor) = (Site::new(""), newcomer());
    let cookie = site.earn(&visitor);
    let (pair, attributes) = cookie.split_once("; ").unwrap();
    assert!(pair.starts_with("tidegate="));
    assert_eq!(attributes, "Path=/; Max-Age=3600; HttpOnly; SameSite=Lax");
    assert!(!site.admits(&visitor));
    assert!(site.admits(&visitor.keeping(&cookie)));
    assert!(site.admits(&visitor.with("cookie", &format!("a=1; tidegate=old; {pair}; b=2"))));
}

#[test]
fn a_damaged_pass_is_refused() {
    let (site, visitor) = (Site::new(""), newcomer());
    for token in damaged(&site.earn(&visitor)["tidegate=".len()..][..80]) {
        assert!(
            !site.admits(&visitor.keeping(&format!("tidegate={token}"))),
            "{token}"
        );
    }
}

#[test]
fn a_damaged_challenge_is_refused() {
    let (site, visitor) = (Site::new("difficulty=1"), newcomer());
    for token in damaged(&site.challenge(&visitor, 1)) {
        let posted = site.post(START, &visitor, &token, &solve(&token, 1));
        assert_eq!(posted, Err(Refusal::Stale), "{token}");
    }
}

#[test]
fn a_challenge_is_no_pass_and_a_pass_no_challenge() {
    let (site, visitor) = (Site::new(""), newcomer());
    let challenge = site.challenge(&visitor, 1);
    assert!(!site.admits(&visitor.keeping(&format!("tidegate={challenge}"))));
    let pass = &site.earn(&visitor)["tidegate=".len()..][..80];
    assert_eq!(
        site.post(START, &visitor, pass, &solve(pass, 6)),
        Err(Refusal::Stale)
    );
}

#[test]
fn the_work_must_reach_the_difficulty_in_force() {
    let visitor = newcomer();
    let challenge = Site::new("difficulty=8").challenge(&visitor, 1);
    let post =
        |words, bits| Site::new(words).post(START, &visitor, &challenge, &solve(&challenge, bits));
    assert_eq!(post("difficulty=8", 7), Err(Refusal::Wrong));
    assert!(post("difficulty=8", 8).is_ok());
    assert!(post("difficulty=8", 9).is_ok());
    assert_eq!(post("difficulty=9", 8), Err(Refusal::Wrong));
}

#[test]
fn a_challenge_lasts_ten_minutes_and_is_for_one_host() {
    let (site, visitor) = (Site::new(""), newcomer());
    let challenge = site.challenge(&visitor, 1);
    let post = |now, visitor| site.post(now, visitor, &challenge, &solve(&challenge, 6));
    assert!(post(START + 10 * MINUTE - 1, &visitor).is_ok());
    assert_eq!(post(START + 10 * MINUTE, &visitor), Err(Refusal::Stale));
    assert_eq!(post(START, &visitor.at("example.org")), Err(Refusal::Stale));
}

#[test]
fn a_replayed_solution_gives_the_same_id_and_serves_only_who_was_challenged() {
    let (site, visitor) = (Site::new(""), newcomer());
    let thief = visitor.from("198.51.100.1");
    for (id, sender, now) in [
        (1, &visitor, START),
        (1, &thief, START + MINUTE),
        (2, &visitor, START),
    ] {
        let challenge = site.challenge(&visitor, id);
        let cookie = site
            .post(now, sender, &challenge, &solve(&challenge, 6))
            .unwrap()
            .unwrap();
        assert_eq!(
            site.at(now).pass(&visitor.keeping(&cookie)).unwrap().id(),
            format!("{id:02x}").repeat(12).as_bytes()
        );
        assert!(!site.admits(&thief.keeping(&cookie)));
        assert!(site.at(now).keeps_cookies(&thief.keeping(&cookie)));
    }
    assert!(!site.at(START).keeps_cookies(&visitor));
}

#[test]
fn a_pass_is_bound_to_what_bind_names() {
    for (bind, network, agent) in [
        ("", true, true),
        ("bind=user_agent,network", true, true),
        ("bind=network", true, false),
        ("bind=user_agent", false, true),
        ("bind=none", false, false),
    ] {
        let site = Site::new(bind);
        let holder = newcomer().keeping(&site.earn(&newcomer()));
        assert!(site.admits(&holder.from("192.0.2.254")));
        assert!(site.admits(&holder.from("::ffff:192.0.2.9")));
        assert_eq!(site.admits(&holder.from("192.0.3.1")), !network, "{bind}");
        assert_eq!(site.admits(&holder.from("c000:200::1")), !network, "{bind}");
        assert_eq!(
            site.admits(&holder.with("user-agent", "Browser/2")),
            !agent,
            "{bind}"
        );
        assert!(!site.admits(&holder.at("example.com")));
    }
    let (site, visitor) = (Site::new(""), newcomer().from("2001:db8:1:2::1"));
    let holder = visitor.keeping(&site.earn(&visitor));
    assert!(site.admits(&holder.from("2001:db8:1:2:ffff::9")));
    assert!(!site.admits(&holder.from("2001:db8:1:3::1")));
}

#[test]
fn a_domain_shares_a_pass_among_its_own_hosts_only() {
    let (site, visitor) = (Site::new("domain=.Example.com cookie=gate"), newcomer());
    let cookie = site.earn(&visitor);
    assert!(cookie.starts_with("gate=") && cookie.ends_with("; Domain=example.com"));
    let holder = visitor.keeping(&cookie);
    assert!(site.admits(&holder.at("example.com")));
    assert!(site.admits(&holder.at("a.b.example.com")));
    assert!(!site.admits(&holder.at("badexample.com")));

    let outsider = visitor.at("example.org");
    let cookie = site.earn(&outsider);
    assert!(!cookie.contains("Domain"));
    assert!(site.admits(&outsider.keeping(&cookie)));
    assert!(!site.admits(&visitor.keeping(&cookie)));
}

#[test]
fn a_pass_expires_and_is_renewed_past_half_its_life() {
    let site = Site::new("");
    let holder = newcomer().keeping(&site.earn(&newcomer()));
    let renewal = |now| site.renewal(now, &holder, true);
    assert_eq!(renewal(START + HOUR / 2), None);
    assert!(
        renewal(START + HOUR / 2 + 1)
            .unwrap()
            .ends_with("3600; HttpOnly; SameSite=Lax; Secure")
    );
    assert!(renewal(START + HOUR - 1).is_some());
    assert!(site.at(START + HOUR).pass(&holder).is_none());
}

#[test]
fn renewal_keeps_the_id_and_ends_after_a_day() {
    let site = Site::new("");
    let mut holder = newcomer().keeping(&site.earn(&newcomer()));
    let mut renewals = 0;
    for now in (START..START + DAY).step_by(MINUTE as usize) {
        let held = site.at(now).pass(&holder).unwrap();
        assert_eq!(&held.id(), b"010101010101010101010101");
        if let Some(cookie) = site.renewal(now, &holder, false) {
            holder = holder.keeping(&cookie);
            renewals += 1;
        }
    }
    assert_eq!(
        renewals, 45,
        "one each 31 minutes, until one reaches the day's end"
    );
    assert!(site.at(START + DAY).pass(&holder).is_none());
}

#[test]
fn secrets_rotate_without_loss() {
    let holder = newcomer().keeping(&Site::new("secret=old").earn(&newcomer()));
    let (both, new) = (Site::new("secret=new secret=old"), Site::new("secret=new"));
    assert!(!new.admits(&holder) && !Site::new("").admits(&holder));
    let held = both.at(START).pass(&holder).unwrap();
    let moved = holder.keeping(&both.renewal(START, &holder, false).unwrap());
    assert_eq!(new.at(START).pass(&moved).unwrap().id(), held.id());
}

#[test]
fn another_generated_secret_refuses_a_pass() {
    let mut site = Site::new("");
    let holder = newcomer().keeping(&site.earn(&newcomer()));
    site.generated = [8; 32].into();
    assert!(!site.admits(&holder));
}

#[test]
fn nodes_agree_despite_their_clocks_and_line_ends() {
    let (here, visitor) = (Site::new("secret=old"), newcomer());
    let mut there = Site::new("secret=old-crlf");
    there.generated = [8; 32].into();
    let challenge = here.challenge(&visitor, 1);
    for now in [START - 30 * SECOND, START + 30 * SECOND] {
        let cookie = there.post(now, &visitor, &challenge, &solve(&challenge, 6));
        assert!(here.admits(&visitor.keeping(&cookie.unwrap().unwrap())));
        assert!(
            there
                .at(now)
                .pass(&visitor.keeping(&here.earn(&visitor)))
                .is_some()
        );
    }
}

#[test]
fn a_later_tab_leaves_a_pass_alone_unless_it_earns_a_better_one() {
    let (site, visitor, cap) = (Site::new(""), newcomer(), captcha("cap"));
    let work = site.challenge(&visitor, 2);
    let person = token(&site.at(START).challenge(&visitor, Some(&cap), [3; 12]));
    let worker = visitor.keeping(&site.earn(&visitor));
    assert_eq!(site.at(START).pass(&worker).unwrap().kind(), Kind::Work);
    assert_eq!(site.post(START, &worker, &work, &solve(&work, 6)), Ok(None));

    assert_eq!(site.post(START, &worker, &person, ""), Err(Refusal::Wrong));
    let better = site.post(START, &worker, &person, "word").unwrap().unwrap();
    let human = visitor.keeping(&better);
    assert_eq!(site.at(START).pass(&human).unwrap().kind(), Kind::Captcha);
    assert_eq!(site.post(START, &human, &work, &solve(&work, 6)), Ok(None));

    let moved = human.from("198.51.100.1");
    let work = site.challenge(&moved, 4);
    assert!(
        site.post(START, &moved, &work, &solve(&work, 6))
            .unwrap()
            .is_some()
    );
}

#[test]
fn an_unreadable_answer_is_refused() {
    for body in [
        "",
        "{}",
        "null",
        r#"{"challenge":"a","answer":1}"#,
        "challenge=a&answer=b",
    ] {
        assert_eq!(
            Answer::parse(body.as_bytes()).err(),
            Some(Refusal::Malformed)
        );
    }
}
