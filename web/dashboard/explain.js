// Why a client is being stopped, and freeing it.

import * as api from "./api.js";
import * as ban from "./ban.js";
import { attempt, button, find, make, onSubmit, part, write } from "./dom.js";
import { clock, counted, keyText, left, number, participle, withMode } from "./format.js";

/** @import { Explanation, Range, Standing, Target } from "./model.d.ts" */

/** The actions that stop a client, from the mildest up. */
const SEVERITY = ["delay", "challenge", "captcha", "block", "drop"];

const form = find("#ask", HTMLFormElement);
const dialog = find("#explanation", HTMLDialogElement);

/** @type {Target} */
let explained = { ip: "" };

/** @param {Target} target */
const nameOf = (target) => keyText("ip" in target ? target.ip : target.key);

/**
 * The range that decides: an allowance comes before a ban.
 * @param {Range[]} ranges
 */
const ruling = (ranges) =>
  ranges.toSorted((a, b) => a.action.localeCompare(b.action) || b.until.localeCompare(a.until)).at(0);

/** @type {(name: string, explanation: Explanation) => string} */
function verdict(name, { ranges, keys }) {
  const range = ruling(ranges);
  if (range?.action === "allow") return `${name} is allowed for another ${left(range.until)}, so nothing stops it.`;
  if (range) return `${name} is blocked by the ban on ${range.ip} for another ${left(range.until)}.`;
  /** @param {Standing} standing */
  const severity = ({ mode, action }) => (mode === "enforce" ? SEVERITY.indexOf(action ?? "") : -1);
  if (name.includes("/") && keys.some(({ key }) => key !== keys[0].key)) {
    return `Policies stop ${keys.filter((it) => severity(it) >= 0).length} of these ${keys.length} keys in ${name}.`;
  }
  const worst = keys.toSorted((a, b) => severity(b) - severity(a)).at(0);
  if (!worst?.action || severity(worst) < 0) return `Nothing stops ${name}.`;
  const time = worst.until ? ` for another ${left(worst.until)}` : "";
  return `${keyText(worst.key)} is ${participle(worst.action)} by ${worst.policy}${time}.`;
}

/** @type {(action: string, text: string) => HTMLElement} */
const line = (action, text) => make("li", "", make("span", `badge ${action}`, action), text);

/** @param {Standing} standing */
function details({ policy, mode, key, count, refused, manual, steps, events }) {
  const rungs = steps.map(({ over, action, reached, held_until }) => {
    const state = held_until ? `held for another ${left(held_until)}` : reached ? "reached" : "not reached";
    const rung = line(action, `over ${number(over)}: ${state}`);
    rung.classList.toggle("soft", !reached && !held_until);
    return rung;
  });
  const history = events.map(({ time, action, count }) => `${clock(time)} ${action} at ${number(count)}`);
  return make(
    "section",
    "",
    make("h3", "", `${withMode(policy, mode)} `, make("code", "", keyText(key))),
    make("p", "", `${number(count)} counted, ${number(refused)} refused${manual ? ", held by hand" : ""}`),
    make("ul", "", ...rungs),
    make("p", "soft", history.join(" · ")),
  );
}

/** @param {Target} target */
async function explain(target) {
  const explanation = await api.explain(target);
  const { ranges, strikes, profile, keys, truncated } = explanation;
  const raised = profile?.reasons.map(({ feature, points }) => `${points} from ${feature}`).join(", ");
  const notes = [
    strikes ? `It has ${counted(strikes, "strike")}.` : "",
    raised ? `Its behaviour scores ${profile?.score}: ${raised}.` : "",
    truncated ? "There are more keys. Ask about a narrower range." : "",
    keys.length + ranges.length ? "" : "No policy has counted it lately.",
  ];
  explained = target;
  write(part("#verdict"), verdict(nameOf(target), explanation));
  write(part(".outcome", dialog), "");
  part("#reasons").replaceChildren(
    make("ul", "", ...ranges.map(({ ip, action, until }) => line(action, `${ip}, by hand, for ${left(until)}`))),
    make("p", "", notes.join(" ").trim()),
    ...keys.map(details),
  );
  if (!dialog.open) dialog.showModal();
}

/**
 * A key that explains itself when it is clicked. A failure is reported in `panel`.
 * @type {(panel: Element, policy: string | null, key: string) => HTMLElement}
 */
export function keyButton(panel, policy, key) {
  const element = button(keyText(key), "key", () => attempt(panel, () => explain(api.target(policy, key))));
  element.title = `Explain ${key}`;
  return element;
}

/** @param {Target} target */
export async function release(target) {
  const { released, cleared, ranges } = await api.release(target);
  const name = nameOf(target);
  const range = ruling(ranges);
  if (dialog.open) await explain(target);
  if (range?.action === "block") {
    throw new Error(`${name} is still blocked by the ban on ${range.ip}. Release that range, or allow this address.`);
  }
  return `${name}: lifted ${counted(released, "hold")}, cleared ${counted(cleared, "count")}.`;
}

onSubmit(form, () => {
  const policy = find("[name=policy]", HTMLSelectElement, form).value;
  return explain(api.target(policy, find("[name=target]", HTMLInputElement, form).value.trim()));
});

part("#explained-release").addEventListener("click", () => attempt(dialog, () => release(explained)));

part("#explained-ban").addEventListener("click", () => {
  dialog.close();
  ban.prepare(explained);
});
