//! JA3 and JA4 fingerprints of a TLS ClientHello.
//!
//! [`Fingerprints::from_hello`] reads a handshake message, which [`first_hello`] can gather from
//! TLS records. The bytes are a stranger's, so all of them are read through one bounded cursor.

mod cursor;
mod error;
mod hello;
mod ja3;
mod ja4;
mod records;

use std::cell::OnceCell;

use arrayvec::ArrayString;

pub use error::{HelloError, Part, RecordError};
use hello::Hello;
pub use records::first_hello;

/// What carried the hello. JA4 starts with it, and JA3 ignores it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// TLS records on a TCP connection.
    Tcp,
    /// QUIC's CRYPTO frames.
    Quic,
}

/// The fingerprints of one hello, each computed when it is first asked for.
///
/// This lives as long as a connection, so it keeps only the hello's code points: one allocation,
/// of about 100 bytes for a browser. Only [`ja3_string`](Self::ja3_string) adds another.
#[derive(Debug)]
pub struct Fingerprints {
    hello: Hello,
    transport: Transport,
    ja3_string: OnceCell<Box<str>>,
    ja3: OnceCell<ArrayString<{ ja3::HASH_LEN }>>,
    ja3n: OnceCell<ArrayString<{ ja3::HASH_LEN }>>,
    ja4: OnceCell<ArrayString<{ ja4::LEN }>>,
}

impl Fingerprints {
    /// Reads one whole handshake message: its type, its three length bytes and its body.
    ///
    /// Takes time linear in the message, and hashes nothing.
    ///
    /// # Errors
    ///
    /// When the message is not a ClientHello, or a part that a fingerprint uses is malformed.
    pub fn from_hello(message: &[u8], transport: Transport) -> Result<Self, HelloError> {
        Ok(Self {
            hello: Hello::parse(message)?,
            transport,
            ja3_string: OnceCell::new(),
            ja3: OnceCell::new(),
            ja3n: OnceCell::new(),
            ja4: OnceCell::new(),
        })
    }

    /// The text that JA3 hashes, such as `771,4865-47,0-10-11,29-23,0`.
    pub fn ja3_string(&self) -> &str {
        self.ja3_string
            .get_or_init(|| ja3::text(&self.hello, self.hello.extensions()).into())
    }

    /// JA3, as 32 hex digits.
    pub fn ja3(&self) -> &str {
        self.ja3
            .get_or_init(|| ja3::hash(&self.hello, self.hello.extensions()))
    }

    /// JA3 with the extensions in ascending order, which a client's shuffling does not change.
    pub fn ja3n(&self) -> &str {
        self.ja3n
            .get_or_init(|| ja3::hash(&self.hello, &sorted(self.hello.extensions())))
    }

    /// JA4: 36 ASCII letters, digits and underscores, whatever the client sent.
    pub fn ja4(&self) -> &str {
        self.ja4
            .get_or_init(|| ja4::text(&self.hello, self.transport))
    }
}

/// Code points being worked on. Those of a common client fit on the stack.
type Codes = smallvec::SmallVec<[u16; 128]>;

fn sorted(codes: &[u16]) -> Codes {
    let mut codes = Codes::from_slice(codes);
    codes.sort_unstable();
    codes
}

#[cfg(test)]
mod tests {
    use super::*;

    type Read = fn(&Fingerprints) -> &str;

    const READS: [Read; 4] = [
        Fingerprints::ja3_string,
        Fingerprints::ja3,
        Fingerprints::ja3n,
        Fingerprints::ja4,
    ];

    fn fingerprints() -> Fingerprints {
        let hello = [&[1, 0, 0, 41, 3, 3][..], &[0; 33], &[0, 2, 0, 47, 1, 0]].concat();
        Fingerprints::from_hello(&hello, Transport::Tcp).unwrap()
    }

    fn computed(prints: &Fingerprints) -> [bool; 4] {
        [
            prints.ja3_string.get().is_some(),
            prints.ja3.get().is_some(),
            prints.ja3n.get().is_some(),
            prints.ja4.get().is_some(),
        ]
    }

    #[test]
    fn only_what_is_asked_for_is_computed() {
        for (asked, read) in READS.into_iter().enumerate() {
            let prints = fingerprints();
            assert_eq!(computed(&prints), [false; 4]);
            read(&prints);
            assert_eq!(computed(&prints), [0, 1, 2, 3].map(|each| each == asked));
        }
    }

    #[test]
    fn nothing_is_computed_twice() {
        for read in READS {
            let (mut prints, mut changed) = (fingerprints(), fingerprints());
            let first = read(&prints).to_owned();
            prints.hello.legacy_version = 0x0301;
            changed.hello.legacy_version = 0x0301;
            prints.transport = Transport::Quic;
            changed.transport = Transport::Quic;
            assert_ne!(read(&changed), first);
            assert_eq!(read(&prints), first);
        }
    }
}
