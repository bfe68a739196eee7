//! The report for a terminal.

use std::io::{self, Write};

use tidegate::show;

use super::Report;
use super::record::{Hit, Record};

/// A longer key pushes its own row along, and not the whole table.
const MAX_COLUMN: usize = 48;

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{}", report.summary.headline())?;
    for (log, format) in &report.summary.logs {
        writeln!(out, "  {log}, in the format {format}")?;
    }
    for line in report.summary.remarks_with_examples() {
        writeln!(out, "{line}")?;
    }
    if report.exempt > 0 {
        writeln!(out, "{} exempt.", show::counted(report.exempt, "request"))?;
    }
    for record in &report.records {
        policy(record, report.top, out)?;
    }
    for policy in &report.left_out {
        writeln!(
            out,
            "\n{}: NOT REPLAYED: {}.",
            policy.name, policy.obstacle.reason
        )?;
    }
    writeln!(out, "\nAssumptions")?;
    for assumption in &report.assumptions {
        writeln!(out, "  - {}", show::wrap(assumption, 96).join("\n    "))?;
    }
    Ok(())
}

fn policy(record: &Record, top: usize, out: &mut impl Write) -> io::Result<()> {
    let mode = if record.dry_run { " (dry run)" } else { "" };
    writeln!(
        out,
        "\n{}{mode}: {}",
        record.definition.name,
        record.headline()
    )?;
    let mut rows = Vec::from_iter(record.top(top).into_iter().map(Hit::row));
    let footnote = record.footnote(rows.len());
    if !rows.is_empty() {
        rows.insert(0, Hit::HEADINGS.map(str::to_owned));
    }
    let widest = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let widths: [_; 6] = std::array::from_fn(|column| widest(column).min(MAX_COLUMN));
    for row in &rows {
        let cells = (row.iter().zip(widths)).map(|(cell, width)| format!("  {cell:width$}"));
        writeln!(out, "{}", String::from_iter(cells).trim_end())?;
    }
    footnote.map_or(Ok(()), |note| writeln!(out, "  {note}"))
}
