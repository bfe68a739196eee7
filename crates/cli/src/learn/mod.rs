//! `tidegate learn`: an anomaly model of a site's visitors, from its access logs.

mod attackers;
pub mod evaluate;
mod roc;
mod sample;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tidegate::show::{counted, number, percent};
use tidegate_engine::profile::{Model, Trait};

use sample::{Sample, Source};

#[derive(clap::Args)]
pub struct Args {
    /// The model to write, for tidegate_profile model=FILE
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    #[command(flatten)]
    sample: sample::Options,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<()> {
    let output = || format!("-o {}", args.output.display());
    check_output(args).with_context(output)?;
    let sample = Sample::read(&args.sample, &[])?;
    let model = sample.fit(sample.sources.values())?;
    replace(&args.output, &model.to_text()).with_context(output)?;
    report(&sample, &model, &args.output, out).context("standard output")
}

/// Finds out before a long run, and before an input is lost.
fn check_output(args: &Args) -> Result<()> {
    let Ok(output) = args.output.canonicalize() else {
        let whole = std::path::absolute(&args.output)?;
        ensure!(
            whole.parent().is_some_and(Path::is_dir),
            "its directory does not exist"
        );
        return Ok(());
    };
    let mut inputs = args.sample.inputs();
    ensure!(
        !inputs.any(|input| input.canonicalize().is_ok_and(|input| input == output)),
        "this file is an input, and the model would replace it"
    );
    // `-o *.log` takes the first log for the model's name.
    let name = output.file_name().unwrap_or_default().to_string_lossy();
    ensure!(
        !name.split(['.', '_', '-']).any(|part| part == "log"),
        "this looks like a log, and the model would replace it"
    );
    Ok(())
}

/// A reload at any moment finds the old model or the new one.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    if !path.is_file() {
        return fs::write(path, text);
    }
    let path = path.canonicalize()?;
    let draft = path.with_extension(format!("{}.new", std::process::id()));
    let replaced = fs::write(&draft, text).and_then(|()| fs::rename(&draft, path));
    replaced.inspect_err(|_| _ = fs::remove_file(&draft))
}

fn report(sample: &Sample, model: &Model, path: &Path, out: &mut impl Write) -> io::Result<()> {
    let (all, summary) = (u64::from(model.sources), &sample.summary);
    writeln!(
        out,
        "Learned from {}{} in {}; {} skipped.",
        if sample.is_whole { "" } else { "a sample of " },
        counted(all, "source"),
        counted(summary.requests, "request"),
        counted(summary.skipped(), "line"),
    )?;
    for line in &summary.examples {
        writeln!(out, "  {}: {}", line.place, line.cause)?;
    }
    writeln!(out, "\nFeature      Usual")?;
    for feature in Trait::ALL {
        writeln!(out, "{:<12} {:>5}", feature.name(), model.usual(feature))?;
    }
    writeln!(out, "\nScore   Sources that reached it")?;
    let peak = |source: &Source| source.peak(|at| model.score(at).into());
    let peaks = Vec::from_iter(sample.sources.values().map(peak));
    for score in [50, 60, 70, 80, 90, 95] {
        let reached = peaks.iter().filter(|&&peak| peak >= score).count() as u64;
        writeln!(
            out,
            "{score:>5} {:>8} {:>7}",
            number(reached),
            percent(reached, all)
        )?;
    }
    let path = std::path::absolute(path)?;
    writeln!(
        out,
        "\ntidegate_profile {} \"model={}\";",
        model.profile,
        path.display()
    )
}
