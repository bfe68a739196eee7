// Requests a second, stacked by outcome.

import { make, write } from "./dom.js";
import { duration, OUTCOMES, short, sum } from "./format.js";

/** @typedef {{ start: number, end: number, rates: number[] }} Sample The mean rates between two readings. */

/** Milliseconds. A chart widens from the first to the second as its history grows. */
const LEAST_SPAN = 30_000;
export const SPAN = 600_000;
/** Milliseconds. A longer sample spans a time without readings. */
const GAP = 10_000;
/** The drawing's own units, which are stretched to fit. */
const SIZE = 1000;
/** Where an axis has its labels, as shares of its length. */
const LABELS = [1, 0.5, 0];

/** @type {(tag: string, attributes: Record<string, string>) => SVGElement} */
function shape(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/**
 * The next round number, which halves into another.
 * @param {number} value
 */
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return unit * ([1, 1.2, 1.6, 2, 3, 4, 5, 6, 8].find((factor) => factor * unit >= value) ?? 10);
}

/** @param {{ hasAxes: boolean }} options */
export function chart({ hasAxes }) {
  const svg = shape("svg", { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none", "aria-hidden": "true" });
  const layers = OUTCOMES.map(({ actions }) => ({
    area: shape("path", { class: `area ${actions[0]}` }),
    edge: shape("path", { class: `edge ${actions[0]}` }),
  }));
  svg.append(...layers.map(({ area }) => area), ...layers.map(({ edge }) => edge).reverse());
  const levels = LABELS.map(() => make("span"));
  const times = LABELS.map(() => make("span"));
  const element = make("div", "chart", svg);
  if (hasAxes) element.append(make("div", "levels", ...levels), make("div", "times", ...times));

  /** @param {Sample[]} samples */
  function draw(samples) {
    const end = samples.at(-1)?.end ?? 0;
    const span = Math.min(Math.max(end - (samples[0]?.start ?? 0), LEAST_SPAN), SPAN);
    const most = ceiling(Math.max(0, ...samples.map(({ rates }) => sum(rates))));
    // The first rate holds from its start, and so does one that spans a time without readings.
    const points = samples.flatMap(({ start, end, rates }, index) =>
      (index === 0 || end - start > GAP ? [start, end] : [end]).map((time) => ({ time, rates })),
    );
    /** @param {number} count The top of this many layers. */
    const line = (count) =>
      points.map(({ time, rates }) => {
        const x = 1 - (end - time) / span;
        const y = 1 - sum(rates.slice(0, count)) / most;
        return `${(x * SIZE).toFixed(1)},${(y * SIZE).toFixed(1)}`;
      });
    for (const [index, { area, edge }] of layers.entries()) {
      const upper = line(index + 1);
      /** @param {number} at */
      const isDrawn = (at) => at > 0 && points[at].rates[index] + points[at - 1].rates[index] > 0;
      area.setAttribute("d", points.length ? `M${[...upper, ...line(index).reverse()].join("L")}Z` : "");
      edge.setAttribute("d", upper.map((point, at) => (isDrawn(at) ? "L" : "M") + point).join(""));
    }
    for (const [index, share] of LABELS.entries()) {
      write(levels[index], short(most * share));
      write(times[index], share ? `${duration((span * share) / 1000)} ago` : "now");
    }
  }

  return { element, draw };
}
