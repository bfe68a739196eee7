//! JA3, as Wireshark computes it.

use std::fmt::Write;

use arrayvec::ArrayString;
use md5::{Digest, Md5};

use super::hello::Hello;

/// An MD5 sum in hex.
pub(super) const HASH_LEN: usize = 32;

/// The five fields, with the hello's extensions in the order given.
pub(super) fn text(hello: &Hello, extensions: &[u16]) -> String {
    let mut text = hello.legacy_version.to_string();
    for list in [
        hello.ciphers(),
        extensions,
        hello.groups(),
        hello.point_formats(),
    ] {
        text.push(',');
        let mut separator = "";
        for code in list {
            // Writing to a String cannot fail.
            let _ = write!(text, "{separator}{code}");
            separator = "-";
        }
    }
    text
}

/// The MD5 sum of [`text`].
pub(super) fn hash(hello: &Hello, extensions: &[u16]) -> ArrayString<HASH_LEN> {
    let mut hash = ArrayString::new();
    // It fits: see `HASH_LEN`.
    let _ = write!(hash, "{:x}", Md5::digest(text(hello, extensions)));
    hash
}
