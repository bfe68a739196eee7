//! The TLS fingerprints as variables, and whether to collect them at all.

use tidegate_engine::config::{Feature, Result};

use crate::nginx::Conf;
use crate::settings::Needs;

const VARIABLES: [&str; 4] = [
    "tidegate_ja3",
    "tidegate_ja3_string",
    "tidegate_ja3n",
    "tidegate_ja4",
];

pub fn define_variables(conf: &mut Conf<'_>) -> Result<()> {
    let [ja3, ja3_string, ja3n, ja4] = VARIABLES;
    conf.add_variable(ja3, |r| Some(r.fingerprints()?.ja3().as_bytes()))?;
    conf.add_variable(ja3_string, |r| {
        Some(r.fingerprints()?.ja3_string().as_bytes())
    })?;
    conf.add_variable(ja3n, |r| Some(r.fingerprints()?.ja3n().as_bytes()))?;
    conf.add_variable(ja4, |r| Some(r.fingerprints()?.ja4().as_bytes()))
}

/// Whether a field or a directive names a fingerprint.
pub fn are_used(conf: &Conf<'_>, needs: &Needs) -> bool {
    let as_field = needs.has(Feature::Fingerprints);
    as_field || VARIABLES.iter().any(|name| conf.uses_variable(name))
}
