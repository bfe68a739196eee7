//! The page's charts, as SVG.

mod peaks;
mod traffic;

use std::ops::Range;

use maud::{Markup, html};

pub use peaks::peaks;
pub use traffic::{Span, traffic};

const VIEW_BOX: &str = "0 0 960 210";

/// The edges of the plot.
const LEFT: f64 = 52.0;
const RIGHT: f64 = 930.0;
const TOP: f64 = 22.0;
const BOTTOM: f64 = 184.0;

/// The part of its place that a bar fills, which leaves a gap to the next.
const BAR_FILL: f64 = 0.86;

/// The axes around a plot. `levels` are values by their y, and `ticks` are labels by their x.
fn frame(
    caption: &str,
    levels: impl Iterator<Item = (f64, u64)>,
    ticks: impl Iterator<Item = (f64, String)>,
    legend: Markup,
    plot: Markup,
) -> Markup {
    html! {
        figure {
            figcaption { span { (caption) } (legend) }
            div .wide tabindex="0" { svg viewBox=(VIEW_BOX) role="img" aria-label=(caption) {
                @for (y, value) in levels {
                    line .grid x1=(LEFT) x2=(RIGHT) y1=(short(y)) y2=(short(y)) {}
                    text x=(LEFT - 8.0) y=(short(y + 4.0)) text-anchor="end" { (compact(value)) }
                }
                @for (x, label) in ticks {
                    line .grid x1=(short(x)) x2=(short(x)) y1=(BOTTOM) y2=(BOTTOM + 5.0) {}
                    text x=(short(x)) y=(BOTTOM + 19.0) text-anchor="middle" { (label) }
                }
                (plot)
            } }
        }
    }
}

fn bar(class: &str, across: Range<f64>, bottom: f64, height: f64) -> Markup {
    let (x, y) = (short(across.start), short(bottom - height));
    let width = short((across.end - across.start) * BAR_FILL);
    html! { rect .(class) x=(x) width=(width) y=(y) height=(short(height)) {} }
}

/// Coordinates need no more digits than this.
fn short(value: f64) -> String {
    format!("{value:.1}")
}

/// `12`, `1.5k` or `20M`.
fn compact(value: u64) -> String {
    for (size, unit) in [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")] {
        if value as f64 >= size {
            return format!("{}{unit}", (value as f64 / size * 10.0).round() / 10.0);
        }
    }
    value.to_string()
}

/// 1, 2, 5, 10, 20 and so on.
fn round_numbers() -> impl Iterator<Item = u64> {
    (0..u64::MAX.ilog10()).flat_map(|power| [1, 2, 5].map(|n| n * 10_u64.pow(power)))
}
