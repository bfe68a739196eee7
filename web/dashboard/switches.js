// The form that overrides the chosen policy.

import * as api from "./api.js";
import { attempt, find, onSubmit, part, write } from "./dom.js";
import { left, MODES } from "./format.js";

/** @import { Policy } from "./model.d.ts" */

const form = find("#switches", HTMLFormElement);
const mode = find("[name=mode]", HTMLSelectElement, form);
const scale = find("[name=scale]", HTMLInputElement, form);
const length = find("[name=for]", HTMLInputElement, form);
const undo = find("#undo", HTMLButtonElement);

let name = "";
/** What the fields were last filled from. They are refilled only when that changes, never under a typist. */
let source = "";

/** @param {Policy} policy */
export function update(policy) {
  const { override } = policy;
  const current = JSON.stringify([policy.name, policy.mode, override?.scale, Boolean(override)]);
  if (current !== source) {
    name = policy.name;
    source = current;
    mode.value = policy.mode;
    scale.value = `${override?.scale ?? ""}`;
    length.value = "";
    write(part(".outcome", form), "");
  }
  undo.disabled = !override;
  const end = override?.until ? `for another ${left(override.until)}` : "until undone";
  const note = `Overridden ${end}. The configuration has it ${MODES[policy.configured_mode]}.`;
  write(part("#override"), override ? note : "");
}

onSubmit(form, async () => {
  const factor = scale.value ? scale.valueAsNumber : undefined;
  await api.override(name, { mode: mode.value, scale: factor, for: length.value.trim() || undefined });
});

undo.addEventListener("click", () => attempt(form, () => api.override(name)));
