// The form that bans or allows by hand.

import * as api from "./api.js";
import { find, offer, onSubmit, part, write } from "./dom.js";
import { keyText, left, participle } from "./format.js";

/** @import { Policy, Target } from "./model.d.ts" */

const form = find("#ban", HTMLFormElement);
const target = find("[name=target]", HTMLInputElement, form);
const policy = find("[name=policy]", HTMLSelectElement, form);
const action = find("[name=order]", HTMLSelectElement, form);
const length = find("[name=for]", HTMLInputElement, form);

/** @type {Policy[]} */
let policies = [];

/**
 * Whether the text reads as an address or a range. The API has the last word.
 * @param {string} text
 */
const isAddress = (text) => /^(\d+(\.\d+){3}|[\da-f]*(:[\da-f]*){2,7})(\/\d+)?$/i.test(text);

/**
 * One lost digit turns a /24 into a quarter of the internet.
 * @param {string} range
 */
const isWide = (range) => Number.parseInt(range.split("/")[1], 10) < (range.includes(":") ? 16 : 8);

function offerActions() {
  const steps = policies.find(({ name }) => name === policy.value)?.steps.map((step) => step.action);
  const actions = new Set(["block", ...(steps ? ["drop", ...steps] : ["allow"])]);
  offer(
    action,
    [...actions].map((name) => [name, name]),
  );
}

/** @param {Policy[]} all */
export function update(all) {
  policies = all;
  offerActions();
}

/**
 * Fills the form in, and leaves the decision to the operator.
 * @param {Target} whom
 */
export function prepare(whom) {
  target.value = "ip" in whom ? whom.ip : whom.key;
  policy.value = "ip" in whom || isAddress(whom.key) ? "" : whom.policy;
  offerActions();
  action.value = "block";
  write(part(".outcome", form), "");
  form.scrollIntoView({ block: "center" });
  target.focus({ preventScroll: true });
}

policy.addEventListener("change", offerActions);

onSubmit(form, async () => {
  const text = target.value.trim();
  const question = `${text} is a large part of the internet. Really ${action.value} it?`;
  if (!policy.value && isWide(text) && !confirm(question)) return;
  const added = await api.hold({ ...api.target(policy.value, text), action: action.value, for: length.value.trim() });
  const by = added.policy ? ` by ${added.policy}` : "";
  const done = `${keyText(added.key)} is ${participle(added.action)}${by} for ${left(added.until)}`;
  if (added.warning) throw new Error(`${done}, but ${added.warning}.`);
  return `${done}.`;
});
