//! Reads each input as a model file, and as the sources that a model is fitted to.

#![no_main]

use libfuzzer_sys::fuzz_target;
use tidegate_engine::profile::{Features, Model};

const VERSION_1: &[u8] = include_bytes!("../../t/conf/files/model-v1.json");

fuzz_target!(|data: &[u8]| {
    let known = Model::from_bytes(VERSION_1).unwrap();
    // Mutation seldom finds its way into the JSON, so the input also overwrites a part of a file.
    let mut spliced = VERSION_1.to_vec();
    if let [high, low, patch @ ..] = data {
        let at = usize::from(u16::from_be_bytes([*high, *low])) % spliced.len();
        spliced.splice(at..(at + patch.len()).min(VERSION_1.len()), patch.to_vec());
    }
    for bytes in [data, &spliced] {
        match Model::from_bytes(bytes) {
            Ok(model) => assert_eq!(model, known),
            Err(cause) => assert!(!cause.to_string().contains(char::is_control), "{cause:?}"),
        }
    }

    let moments = Vec::from_iter(data.chunks_exact(7).map(|bytes| Features {
        requests: u32::from(bytes[0]) << (bytes[1] % 25),
        sensitive: bytes[2] % 101,
        r#static: bytes[3] % 101,
        errors: bytes[4] % 101,
        regularity: bytes[5] % 101,
        spread: bytes[6] % 101,
    }));
    if let Some(model) = Model::fit(known.profile, &Vec::from_iter(moments.chunks(1))) {
        let read = Model::from_bytes(model.to_text().as_bytes());
        assert_eq!(read.as_ref(), Ok(&model));
        for at in &moments {
            let points: u8 = model.reasons(at).iter().map(|reason| reason.points).sum();
            assert!(points == model.score(at) && points <= 100);
        }
    }
});
