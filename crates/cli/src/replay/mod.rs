//! `tidegate replay`: whom a configuration's policies would have hit in access logs.

mod assumptions;
mod charts;
mod html;
mod json;
mod plan;
mod record;
mod text;
mod timeline;

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tidegate::conf::Conf;
use tidegate::logs::{self, Entry, Logs, Summary};
use tidegate::show;
use tidegate::simulator::Simulator;
use tidegate_engine::config::DEFAULT_ZONE_SIZE;
use tidegate_engine::{Condition, PolicyIndex};

use plan::{LeftOut, Plan};
use record::Record;
use timeline::Timeline;

/// A server's zone may be larger than the machine that reads its logs.
const MAX_ZONE_SIZE: usize = 1 << 30;

#[derive(clap::Args)]
pub struct Args {
    /// A whole nginx.conf, or a file with just policies
    #[arg(short, long, value_name = "CONF")]
    conf: PathBuf,

    /// Replay only this policy; may be given several times
    #[arg(long, value_name = "NAME")]
    policy: Vec<String>,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    /// Also write a page with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// How many of each policy's keys to list, those that were hit most first
    #[arg(long, value_name = "N", default_value_t = 20)]
    top: usize,

    #[command(flatten)]
    logs: logs::Options,
}

/// All that a replay found.
struct Report {
    conf: String,
    summary: Summary,
    exempt: u64,
    traffic: Timeline,
    records: Vec<Record>,
    left_out: Vec<LeftOut>,
    assumptions: Vec<String>,
    top: usize,
}

pub fn run(args: &Args, out: &mut impl Write) -> Result<()> {
    let mut conf = Conf::read(&args.conf)?;
    plan::select(&mut conf, &args.policy).with_context(|| args.conf.display().to_string())?;
    let logs = Logs::open(&args.logs, &conf.formats, conf.variables())?;
    if let Some(page) = &args.html {
        check_writable(page, args).with_context(|| format!("--html {}", page.display()))?;
    }
    let report = replay(conf, logs, args)?;
    if let Some(page) = &args.html {
        fs::write(page, html::page(&report)).with_context(|| page.display().to_string())?;
    }
    let mut out = BufWriter::new(out);
    if args.json {
        // A script may look at nothing but the counts.
        for LeftOut { name, obstacle } in &report.left_out {
            show::note(format!(
                "policy {name} was not replayed: {}",
                obstacle.reason
            ));
        }
        writeln!(out, "{}", json::value(&report))?;
    } else {
        text::write(&report, &mut out)?;
    }
    out.flush().context("standard output")
}

/// Finds out before a long run, and before an input is lost.
fn check_writable(page: &Path, args: &Args) -> Result<()> {
    if let Ok(page) = page.canonicalize() {
        let mut inputs = args.logs.paths().iter().chain([&args.conf]);
        ensure!(
            !inputs.any(|input| input.canonicalize().is_ok_and(|input| input == page)),
            "this file is an input, and the page would replace it"
        );
        // `--html *.log` takes the first log for the page's name.
        let name = page.file_name().unwrap_or_default().to_string_lossy();
        ensure!(
            name.contains(".htm") || !name.contains("log"),
            "this looks like a log, and the page would replace it"
        );
    }
    File::options().append(true).create(true).open(page)?;
    Ok(())
}

fn replay(mut conf: Conf, logs: Logs, args: &Args) -> Result<Report> {
    let plan = Plan::new(&mut conf, &logs);
    let zone_size = conf
        .zone_size
        .unwrap_or(DEFAULT_ZONE_SIZE)
        .min(MAX_ZONE_SIZE);
    let attached = Vec::from_iter(plan.policies.iter().map(|policy| policy.index));
    let mut slots = vec![0; conf.rules.policies.len()];
    (attached.iter().enumerate()).for_each(|(slot, index)| slots[index.0] = slot);

    // A block keeps a count from rising, so peak rates take a second run in which nothing acts.
    let mut observer = None;
    if args.html.is_some() {
        let rules = conf.define(plan.policies.iter().map(|policy| policy.observer()))?;
        let all = Vec::from_iter((0..attached.len()).map(PolicyIndex));
        observer = Some(Simulator::new(rules, &all, zone_size));
    }
    let judge = Simulator::new(conf.rules, &attached, zone_size);
    let records = plan.policies.into_iter().map(|definition| {
        let policy = judge.policy(definition.index);
        Record::new(definition, policy, attached.len())
    });
    let mut run = Run {
        records: records.collect(),
        judge,
        observer,
        slots,
        exemptions: plan.exemptions,
        exempt: 0,
        traffic: Timeline::default(),
    };
    let summary = logs.read(|entry| run.take(entry))?;
    Ok(Report {
        conf: args.conf.display().to_string(),
        summary,
        exempt: run.exempt,
        traffic: run.traffic,
        records: run.records,
        left_out: plan.left_out,
        assumptions: plan.assumptions,
        top: args.top,
    })
}

struct Run {
    judge: Simulator,
    observer: Option<Simulator>,
    records: Vec<Record>,
    /// The place in `records` of each of the judge's policies.
    slots: Vec<usize>,
    exemptions: Vec<Condition>,
    exempt: u64,
    traffic: Timeline,
}

impl Run {
    fn take(&mut self, entry: &Entry) {
        self.judge.arrive(entry);
        let exempts = |test: &Condition| test.exempts(&self.judge.view(entry));
        let mut strongest = None;
        if self.exemptions.iter().any(exempts) {
            self.exempt += 1;
            self.judge.exempt(entry);
        } else {
            if let Some(observer) = &mut self.observer {
                observer.run(entry, Some(&self.judge), |outcome| {
                    let peaks = &mut self.records[outcome.index.0].peaks;
                    peaks.note(outcome.key, outcome.count, || ());
                });
            }
            self.judge.run(entry, None, |outcome| {
                let record = &mut self.records[self.slots[outcome.index.0]];
                strongest = strongest.max(record.take(entry, &outcome));
            });
        }
        self.traffic.add(entry.time, strongest);
    }
}
