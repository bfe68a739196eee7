//! Many policies for different paths are narrowed without changing which of them match.

use fastrand::Rng;
use tidegate_engine::{PolicyIndex, Shortlists};

use crate::common::harness::Gate;
use crate::common::request::get;

fn shortlists(gate: &Gate) -> Option<Shortlists> {
    Shortlists::new(&gate.attached, |index| gate.roster.policy(index))
}

fn path(rng: &mut Rng) -> String {
    let pieces = (0..rng.usize(..4)).map(|_| ["a", "ab", "B", "/", "/a"][rng.usize(..5)]);
    format!("/{}", String::from_iter(pieces))
}

#[test]
fn a_shortlist_has_every_policy_that_matches_in_order() {
    let (mut rng, mut left_out) = (Rng::with_seed(6), 0);
    for _ in 0..40 {
        let mut text = String::new();
        for index in 0..30 {
            let (one, two) = (path(&mut rng), path(&mut rng));
            let test = [
                format!("path = {one} {two}"),
                format!("path = {one}*a"),
                format!("path = *{one}"),
                format!("path =* {one}"),
                format!("path != {one}"),
                format!("dir = {one}/"),
                format!("path ~ ^{one}(a|B)?"),
                format!("path ~* ^{one}"),
                format!("path ~ ^{one}|{two}$"),
                format!("path ~ {one}"),
                format!("path = {one}*; match path = {two}*"),
                "path exists".to_owned(),
                "dir exists".to_owned(),
                "path !empty".to_owned(),
            ];
            text += &format!(
                "p{index} {{ match {}; over 0 observe; }}\n",
                test[rng.usize(..test.len())]
            );
        }
        let mut gate = Gate::tiny(&text);
        let (all, lists) = (gate.attached.clone(), shortlists(&gate).unwrap());
        for _ in 0..50 {
            let path = path(&mut rng);
            let list = lists.for_path(path.as_bytes());
            assert!(list.is_sorted_by(|a, b| a < b));
            for &index in all.iter().filter(|index| !list.contains(index)) {
                gate.attached = vec![index];
                assert_eq!(
                    gate.action(&get(&path)),
                    "pass",
                    "{path}, {index:?} of\n{text}"
                );
                left_out += 1;
            }
        }
    }
    assert!(left_out > 10_000, "{left_out}");
}

#[test]
fn a_policy_that_is_tied_to_no_path_is_on_every_shortlist() {
    let tied = |n| format!("p{n} {{ match dir = /{n}/; over 9 block; }}\n");
    let tied: String = (0..200).map(tied).collect();
    for lines in [
        "match path = /x; scope all;",
        "match path exists;",
        "match dir exists;",
        "match path empty;",
    ] {
        let gate = Gate::tiny(&format!("{tied} last {{ {lines} over 1 block; }}"));
        let lists = shortlists(&gate).unwrap();
        let last = PolicyIndex(200);
        assert_eq!(
            lists.for_path(b"/13/7/"),
            [PolicyIndex(13), last],
            "{lines}"
        );
        assert_eq!(lists.for_path(b"/137"), [last], "{lines}");
    }
}
