//! Requests over time, stacked by what became of them.

use maud::{Markup, html};
use tidegate::logs::Summary;
use tidegate::show;
use tidegate_engine::time::{DAY, HOUR, MINUTE, Millis, SECOND};

use super::{BOTTOM, LEFT, RIGHT, TOP, bar, frame, round_numbers};
use crate::replay::actions::in_words;
use crate::replay::timeline::{Slice, Timeline};

/// A single request must still show beside a million.
const THINNEST: f64 = 1.5;

/// A short log's few bars would otherwise be as wide as the chart.
const MIN_SLICES: u64 = 20;

/// As many as leave room for their labels, across and up.
const MAX_TICK_GAPS: u64 = 8;
const MAX_LEVEL_GAPS: u64 = 4;

pub fn traffic(what: &str, timeline: &Timeline, span: &Span) -> Markup {
    let slices = timeline.in_slices_of(span.width);
    let highest = slices.iter().map(Slice::requests).max().unwrap_or(1);
    let fits = |&gap: &u64| highest.div_ceil(gap) <= MAX_LEVEL_GAPS;
    let gap = round_numbers().find(fits).unwrap_or(1);
    let ceiling = highest.next_multiple_of(gap);
    let height = |requests: u64| (BOTTOM - TOP) * requests as f64 / ceiling as f64;
    let whole = timeline.whole();
    frame(
        &format!("{what} per {}, in UTC", show::duration(span.width)),
        (0..=ceiling / gap).map(|n| (BOTTOM - height(n * gap), n * gap)),
        span.ticks(),
        html! { ul .steps { @for (name, _) in whole.layers() { li .(name) { (name) } } } },
        html! { @for slice in &slices { (stack(slice, span, height)) } },
    )
}

fn stack(slice: &Slice, span: &Span, height: impl Fn(u64) -> f64) -> Markup {
    let across = span.x(slice.start)..span.x(slice.start + span.width);
    let mut bars = Vec::new();
    let mut bottom = BOTTOM;
    for (name, requests) in slice.layers() {
        let height = height(requests).max(THINNEST);
        bars.push(bar(name, across.clone(), bottom, height));
        bottom -= height;
    }
    html! {
        g {
            title { (show::moment(slice.start)) ": " (in_words(slice.layers())) }
            @for bar in bars { (bar) }
        }
    }
}

/// The time axis, which all timelines share.
pub struct Span {
    start: Millis,
    end: Millis,
    width: Millis,
}

impl Span {
    pub fn new(summary: &Summary, traffic: &Timeline) -> Self {
        let width = traffic.width;
        let start = summary.first - summary.first % width;
        let end = (summary.last - summary.last % width + width).max(start + MIN_SLICES * width);
        Self { start, end, width }
    }

    fn x(&self, time: Millis) -> f64 {
        LEFT + (RIGHT - LEFT) * (time - self.start) as f64 / (self.end - self.start) as f64
    }

    /// Round times, with their labels.
    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let small = [SECOND, MINUTE].map(|unit| [1, 2, 5, 10, 15, 30].map(|n| n * unit));
        let hours = [1, 2, 3, 6, 12].map(|n| n * HOUR);
        let days = (0..32).map(|doublings| DAY << doublings);
        let mut gaps = small.into_iter().flatten().chain(hours).chain(days);
        let gap = gaps
            .find(|gap| (self.end - self.start) / gap <= MAX_TICK_GAPS)
            .unwrap_or(DAY);
        let times = (self.start.next_multiple_of(gap)..=self.end).step_by(gap as usize);
        times.map(move |time| {
            let pattern = match gap {
                DAY.. => "%Y-%m-%d",
                MINUTE.. if time.is_multiple_of(DAY) => "%b %-d",
                MINUTE.. => "%H:%M",
                _ => "%H:%M:%S",
            };
            let label = show::timestamp(time).strftime(pattern);
            (self.x(time), label.to_string())
        })
    }
}
