//! JA4, by FoxIO's specification, also where FoxIO's own code departs from it.

use std::fmt::{self, Write};

use arrayvec::ArrayString;
use sha2::{Digest, Sha256};

use super::hello::{ALPN, Hello, SERVER_NAME};
use super::{Transport, sorted};

/// How many hex digits of each SHA-256 sum are kept.
const SUM_LEN: usize = 12;
/// Ten readable characters, then twice an underscore and a shortened sum.
pub(super) const LEN: usize = 10 + 2 * (1 + SUM_LEN);

pub(super) fn text(hello: &Hello, transport: Transport) -> ArrayString<LEN> {
    let mut text = ArrayString::new();
    // Every piece has a fixed width, so together they always fit exactly.
    let _ = write(&mut text, hello, transport);
    text
}

fn write(text: &mut impl Write, hello: &Hello, transport: Transport) -> fmt::Result {
    let transport = match transport {
        Transport::Tcp => 't',
        Transport::Quic => 'q',
    };
    let version = version(hello.highest_version);
    let has_server_name = hello.extensions().contains(&SERVER_NAME);
    let destination = if has_server_name { 'd' } else { 'i' };
    write!(text, "{transport}{version}{destination}")?;
    for list in [hello.ciphers(), hello.extensions()] {
        write!(text, "{:02}", list.len().min(99))?;
    }
    write_alpn(text, hello.alpn_ends)?;

    write_sum(text, &sorted(hello.ciphers()), &[])?;
    let mut extensions = sorted(hello.extensions());
    extensions.retain(|kind| !matches!(*kind, SERVER_NAME | ALPN));
    write_sum(text, &extensions, hello.signatures())
}

fn version(version: u16) -> &'static str {
    match version {
        0x0304 => "13",
        0x0303 => "12",
        0x0302 => "11",
        0x0301 => "10",
        0x0300 => "s3",
        0x0002 => "s2",
        0xfeff => "d1",
        0xfefd => "d2",
        0xfefc => "d3",
        _ => "00",
    }
}

/// A client chooses these bytes, and only letters and digits get through as they are. Others give
/// the first and the last digit of the protocol in hex.
fn write_alpn(text: &mut impl Write, ends: Option<[u8; 2]>) -> fmt::Result {
    match ends {
        None => text.write_str("00"),
        Some([first, last]) if first.is_ascii_alphanumeric() && last.is_ascii_alphanumeric() => {
            write!(text, "{}{}", char::from(first), char::from(last))
        }
        Some([first, last]) => write!(text, "{:x}{:x}", first >> 4, last & 0x0f),
    }
}

/// The shortened sum of `list_suffix`, of `list` if there is no suffix, or zeros if it is empty too.
fn write_sum(text: &mut impl Write, list: &[u16], suffix: &[u16]) -> fmt::Result {
    if list.is_empty() {
        return write!(text, "_{:0SUM_LEN$}", 0);
    }
    let mut hasher = Sha256::new();
    feed(&mut hasher, list);
    if !suffix.is_empty() {
        hasher.update("_");
        feed(&mut hasher, suffix);
    }
    write!(text, "_{:.SUM_LEN$x}", hasher.finalize())
}

/// Hashes a list as text: `002f,1301`.
fn feed(hasher: &mut Sha256, list: &[u16]) {
    let mut separator = "";
    for code in list {
        let mut digits = [0; 4];
        // Two bytes are always four digits.
        let _ = hex::encode_to_slice(code.to_be_bytes(), &mut digits);
        hasher.update(separator);
        hasher.update(digits);
        separator = ",";
    }
}
