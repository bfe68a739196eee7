//! The report as one page, which runs no script and loads nothing. `html!` escapes every value.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use tidegate::logs::Summary;
use tidegate::show::{self, number};

use super::Report;
use super::charts::{self, Span};
use super::record::{ACTIONS, Hit, Record};

const STYLE: &str = include_str!("../../../../web/report/report.css");
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

pub fn page(report: &Report) -> String {
    let summary = &report.summary;
    let span = Span::new(summary, &report.traffic);
    let acted = report
        .traffic
        .slices
        .iter()
        .flat_map(|slice| &slice.1[..ACTIONS.len()]);
    let acted: u64 = acted.sum();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { "Replay of " (report.conf) }
                link rel="icon" href="data:,";
                style { (PreEscaped(STYLE)) }
            }
            body { main {
                header {
                    p .brand { "tidegate replay" }
                    h1 { (report.conf) }
                    p { (summary.headline()) }
                }
                dl .figures {
                    (figure("Requests", &number(summary.requests)))
                    (figure("Acted on", &number(acted)))
                    (figure("Share acted on", &show::percent(acted, summary.requests)))
                    (figure("Exempt", &number(report.exempt)))
                    (figure("Lines skipped", &number(summary.skipped())))
                }
                @for policy in &report.left_out {
                    p .warning { strong { (policy.name) } " was not replayed: " (policy.obstacle.reason) "." }
                }
                section {
                    h2 { "All traffic" }
                    (charts::timeline("Requests", &report.traffic, &span))
                }
                @for record in &report.records { (policy(record, &span, report.top)) }
                section {
                    h2 { "Assumptions" }
                    ul { @for assumption in &report.assumptions { li { (assumption) } } }
                }
                (logs(summary))
            } }
        }
    };
    page.into_string()
}

fn figure(name: &str, value: &str) -> Markup {
    html! { div { dt { (name) } dd { (value) } } }
}

fn policy(record: &Record, span: &Span, top: usize) -> Markup {
    let (hits, peaks) = (record.top(top), record.peaks.spread());
    let about = if record.peaks.is_exact() {
        ""
    } else {
        "about "
    };
    let lines = record.definition.lines.iter();
    html! {
        section {
            h2 { (record.definition.name) @if record.dry_run { " " small { "dry run" } } }
            p { (record.headline()) }
            p .lines { @for line in lines { code { (show::printable(line.join(" ").as_bytes(), 200)) } " " } }
            @if peaks.keys() > 0 {
                (charts::timeline("Matching requests", &record.timeline, span))
                (charts::peaks(record, &peaks))
                ul .steps {
                    @for &(threshold, action) in &record.ladder {
                        @let over = peaks.over(threshold);
                        li .(ACTIONS[action]) {
                            "over " (number(threshold)) " " (ACTIONS[action]) ": " (about) (number(over))
                            " of " (show::counted(peaks.keys(), "key"))
                            " (" (show::percent(over, peaks.keys())) ")"
                        }
                    }
                }
            }
            @if !hits.is_empty() {
                div .wide tabindex="0" { table {
                    thead { tr { @for heading in Hit::HEADINGS { th scope="col" { (heading) } } } }
                    tbody { @for hit in &hits { tr { @for cell in hit.row() { td { (cell) } } } } }
                } }
            }
            @if let Some(note) = record.footnote(hits.len()) { p .soft { (note) } }
        }
    }
}

fn logs(summary: &Summary) -> Markup {
    html! {
        section {
            h2 { "Logs" }
            ul {
                @for (log, format) in &summary.logs { li { code { (log) } ", in the format " (format) } }
                @for remark in summary.remarks() { li { (remark) } }
            }
            @for line in &summary.examples {
                p .soft { (line.place) ": " (line.cause) }
                pre { (line.text) }
            }
        }
    }
}
