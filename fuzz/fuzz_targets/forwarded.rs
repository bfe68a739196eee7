//! Reads each input as `X-Forwarded-For`. The key is always an address, and only the first entry counts.

#![no_main]
#![allow(dead_code)]

#[path = "../../crates/engine/tests/common/grammar.rs"]
mod grammar;
#[path = "../../crates/engine/tests/common/request.rs"]
mod request;

use std::net::IpAddr;

use libfuzzer_sys::fuzz_target;
use tidegate_engine::Rules;

thread_local! {
    static RULES: Rules = grammar::rules("p { key xff ipv6_prefix=128; over 1 block; }");
}

fn key(header: &[u8]) -> String {
    let request = request::get("/").header("x-forwarded-for", header);
    RULES.with(|rules| rules.policies[0].key_text(&request).to_string())
}

fuzz_target!(|header: &[u8]| {
    let text = key(header);
    let address: IpAddr = text.parse().unwrap();
    assert_eq!(address, address.to_canonical());
    assert_eq!(key(text.as_bytes()), text);
    assert_eq!(key(&[b" ", header, b" , 203.0.113.9"].concat()), text);
});
