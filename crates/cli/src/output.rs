//! Guards for the files that a command is told to write.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

/// Fails if writing the `product` to this path would lose a file that was not meant. `-o *.log`
/// takes the first log for the output's name, so a name that `is_log_name` is refused too.
pub fn check_loses_nothing<'a>(
    path: &Path,
    product: &str,
    mut inputs: impl Iterator<Item = &'a PathBuf>,
    is_log_name: fn(&str) -> bool,
) -> Result<()> {
    let Ok(existing) = path.canonicalize() else {
        return Ok(());
    };
    ensure!(
        !inputs.any(|input| input.canonicalize().is_ok_and(|input| input == existing)),
        "this file is an input, and the {product} would replace it"
    );
    ensure!(
        !is_log_name(&existing.file_name().unwrap_or_default().to_string_lossy()),
        "this looks like a log, and the {product} would replace it"
    );
    Ok(())
}
