//! `tidegate fingerprint`: the fingerprints of the TLS records in a file.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use tidegate_engine::fingerprint::{Fingerprints, HelloError, RecordError, Transport, first_hello};

/// Room for the longest hello, in one-byte records, as hex with separators.
const MAX_MIB: usize = 4;
const MAX_INPUT: usize = MAX_MIB << 20;

/// Where a capture file has its magic number, in either byte order: pcap with microseconds, pcap
/// with nanoseconds, and pcapng.
const CAPTURE_MAGIC: [(usize, u32); 3] = [(0, 0xa1b2_c3d4), (0, 0xa1b2_3c4d), (8, 0x1a2b_3c4d)];

/// The type of a handshake record, and the major version of TLS.
const RECORD_START: [u8; 2] = [22, 3];

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,

    /// Read hex digits, such as Wireshark's hex stream, instead of raw bytes
    #[arg(long)]
    hex: bool,

    #[arg(help = format!(
        "The TLS records that a client sent, at most {MAX_MIB} MiB; - is standard input"
    ))]
    file: PathBuf,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<()> {
    let prints = if args.file == Path::new("-") {
        load(io::stdin(), args).context("standard input")?
    } else {
        let name = || args.file.display().to_string();
        let file = File::open(&args.file).with_context(name)?;
        load(file, args).with_context(name)?
    };
    print(&prints, args, out).context("standard output")
}

fn print(prints: &Fingerprints, args: &Args, out: &mut impl Write) -> io::Result<()> {
    let values = [
        ("ja3", prints.ja3()),
        ("ja3_string", prints.ja3_string()),
        ("ja3n", prints.ja3n()),
        ("ja4", prints.ja4()),
    ];
    if args.json {
        return writeln!(out, "{}", serde_json::Value::from_iter(values));
    }
    for (name, value) in values {
        writeln!(out, "{name:<10}  {value}")?;
    }
    Ok(())
}

fn load(source: impl Read, args: &Args) -> Result<Fingerprints> {
    let mut input = Vec::new();
    source.take(MAX_INPUT as u64 + 1).read_to_end(&mut input)?;
    ensure!(
        !is_capture(&input),
        "this is a packet capture, not TLS records; take its first hello with\n  \
         tshark -r FILE -Y 'tls.handshake.type == 1' -T fields -e tcp.reassembled.data \
         -e tcp.payload | awk '{{print $1; exit}}' | tidegate fingerprint --hex -"
    );
    ensure!(
        input.len() <= MAX_INPUT,
        "the input is over the limit of {MAX_MIB} MiB; only its start, with the ClientHello, is needed"
    );

    if args.hex {
        ensure!(
            !input.starts_with(&RECORD_START),
            "these are raw TLS records; leave out --hex"
        );
        input = decode_hex(&input)?;
    }
    ensure!(!input.is_empty(), "the input is empty");
    let message = first_hello(&input).map_err(|error| match advice(error, &input) {
        Some(advice) => anyhow!("{error}; {advice}"),
        None => error.into(),
    })?;
    Ok(Fingerprints::from_hello(&message, Transport::Tcp)?)
}

fn is_capture(input: &[u8]) -> bool {
    CAPTURE_MAGIC.iter().any(|&(at, magic)| {
        let word = input.get(at..at + 4);
        word == Some(&magic.to_be_bytes()) || word == Some(&magic.to_le_bytes())
    })
}

/// Hex digits in either case. White space and colons may come anywhere.
fn decode_hex(input: &[u8]) -> Result<Vec<u8>> {
    // Follows a byte-order mark, as in the UTF-16 that PowerShell writes.
    let (text, ..) = encoding_rs::UTF_8.decode(input);
    let mut digits = String::new();
    for (line, text) in (1..).zip(text.lines()) {
        for (column, c) in (1..).zip(text.chars()) {
            if c.is_ascii_hexdigit() {
                digits.push(c);
            } else if !c.is_whitespace() && c != ':' {
                let c = c.escape_default();
                bail!("line {line}, column {column}: '{c}' is not a hex digit");
            }
        }
    }
    hex::decode(&digits).map_err(|_| {
        let count = digits.len();
        anyhow!("there is an odd number of hex digits ({count}); is the input cut short?")
    })
}

/// The likely mistake behind an error.
fn advice(error: RecordError, input: &[u8]) -> Option<&'static str> {
    const SERVER_HELLO: u8 = 2;

    Some(match error {
        RecordError::NotTls { offset: 0 } if decode_hex(input).is_ok_and(|b| !b.is_empty()) => {
            "this looks like hex, which needs --hex"
        }
        RecordError::NotTls { offset: 0 } => {
            "the input must start with a record header (16 03 in hex), so in Wireshark copy \
             the Transport Layer Security line, not the whole frame or the handshake message"
        }
        RecordError::Truncated | RecordError::NotTls { .. } => {
            "a hello can span several TCP segments, and all of them are needed"
        }
        RecordError::Hello(HelloError::NotClientHello(SERVER_HELLO)) => {
            "this is the server's side of the connection"
        }
        RecordError::NotHandshake { offset: 0, .. } => "give the first bytes that the client sent",
        _ => return None,
    })
}
