//! How a log escapes its values.

use anyhow::{Result, bail};

/// The `escape=` of a `log_format`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Escape {
    #[default]
    Default,
    Json,
    None,
}

impl Escape {
    pub fn named(name: &str) -> Result<Self> {
        match name {
            "default" => Ok(Self::Default),
            "json" => Ok(Self::Json),
            "none" => Ok(Self::None),
            _ => bail!("unknown escaping \"{name}\", expected default, json or none"),
        }
    }

    /// Whether this is what is logged for a variable that is not set.
    pub fn means_unset(self, value: &[u8]) -> bool {
        matches!(
            (value, self),
            (b"-", Self::Default | Self::None) | (b"", Self::Json | Self::None)
        )
    }
}

/// Undoes nginx's escapes, of either kind, and Apache's, in place. Returns the new length.
pub fn unescape(text: &mut [u8]) -> usize {
    let (mut from, mut to) = (0, 0);
    while from < text.len() {
        if let Some(c) = unicode_escape(&text[from..]) {
            from += br"\u0000".len();
            to += c.encode_utf8(&mut text[to..]).len();
        } else {
            let (byte, length) = byte_escape(&text[from..]).unwrap_or((text[from], 1));
            text[to] = byte;
            from += length;
            to += 1;
        }
    }
    to
}

/// The character of the `\u0000` that the text starts with.
fn unicode_escape(text: &[u8]) -> Option<char> {
    let code = u16::from_be_bytes(from_hex(text.strip_prefix(br"\u")?)?);
    char::from_u32(code.into())
}

/// The byte of the `\x00` or `\n` that the text starts with, and that escape's length.
fn byte_escape(text: &[u8]) -> Option<(u8, usize)> {
    let [b'\\', letter, rest @ ..] = text else {
        return None;
    };
    let byte = match letter {
        b'x' => return from_hex(rest).map(|[byte]| (byte, 4)),
        b'"' | b'\\' | b'/' => *letter,
        b'b' => 0x08,
        b't' => b'\t',
        b'n' => b'\n',
        b'v' => 0x0b,
        b'f' => 0x0c,
        b'r' => b'\r',
        _ => return None,
    };
    Some((byte, 2))
}

/// The bytes that the first digits spell.
fn from_hex<const N: usize>(digits: &[u8]) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    hex::decode_to_slice(digits.get(..2 * N)?, &mut bytes).ok()?;
    Some(bytes)
}
