// Building and updating the page. Strings only ever become text nodes.

/** Milliseconds after the pointer has moved, for which a click is expected. */
const AIM = 2000;

/** @type {<T extends Element>(selector: string, kind: new () => T, within?: ParentNode) => T} */
export function find(selector, kind, within = document) {
  const found = within.querySelector(selector);
  if (found instanceof kind) return found;
  throw new Error(`the page has no ${selector}`);
}

/** @type {(selector: string, within?: ParentNode) => HTMLElement} */
export const part = (selector, within) => find(selector, HTMLElement, within);

/**
 * @type {<K extends keyof HTMLElementTagNameMap>(tag: K, className?: string, ...children: (Node | string)[]) =>
 *   HTMLElementTagNameMap[K]}
 */
export function make(tag, className = "", ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/** @type {(label: string, className: string, onClick: () => void) => HTMLButtonElement} */
export function button(label, className, onClick) {
  const element = make("button", className, label);
  element.type = "button";
  element.addEventListener("click", onClick);
  return element;
}

/**
 * Text that has not changed is left alone, so that it stays selected and is not read out again.
 * @type {(element: Element, text: string, className?: string) => void}
 */
export function write(element, text, className = element.className) {
  if (element.textContent !== text) element.textContent = text;
  element.className = className;
}

/** @type {(select: HTMLSelectElement, options: [value: string, label: string][]) => void} */
export function offer(select, options) {
  const chosen = select.value;
  if (`${[...select.options].map((option) => [option.value, option.text])}` === `${options}`) return;
  select.replaceChildren(...options.map(([value, label]) => new Option(label, value, false, value === chosen)));
}

/**
 * Returns a function that shows items. Each keeps its element, and so its focus, while it is listed.
 * @template T
 * @param {Element} parent
 * @param {(item: T) => string} identify
 * @param {(item: T) => { element: Element, update: (item: T) => void }} create
 * @returns {(items: T[]) => void}
 */
export function list(parent, identify, create) {
  /** @type {Map<string, ReturnType<typeof create>>} */
  let rows = new Map();
  return (items) => {
    const old = rows;
    const focused = document.activeElement;
    rows = new Map();
    for (const item of items) {
      const row = old.get(identify(item)) ?? create(item);
      rows.set(identify(item), row);
      row.update(item);
    }
    for (const [id, row] of old) if (!rows.has(id)) row.element.remove();
    for (const [index, { element }] of [...rows.values()].entries()) {
      if (parent.children[index] !== element) parent.insertBefore(element, parent.children[index] ?? null);
    }
    if (focused instanceof HTMLElement && parent.contains(focused)) focused.focus({ preventScroll: true });
  };
}

/**
 * Returns a test of whether someone is about to click in an element, whose rows then have to stand still.
 * @param {HTMLElement} element
 */
export function aiming(element) {
  let until = 0;
  element.addEventListener("pointermove", () => (until = performance.now() + AIM));
  for (const type of ["pointerleave", "click"]) element.addEventListener(type, () => (until = 0));
  return () => performance.now() < until;
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : `${error}`);

/**
 * Does what an operator asked for, and says in the panel how it went: with the text that `work` gives, if any.
 * @type {(panel: Element, work: () => Promise<unknown>) => Promise<void>}
 */
export async function attempt(panel, work) {
  const outcome = part(".outcome", panel);
  write(outcome, "");
  try {
    const result = await work();
    write(outcome, typeof result === "string" ? result : "", "outcome");
  } catch (error) {
    write(outcome, messageOf(error), "outcome failed");
  }
}

/** @type {(form: HTMLFormElement, work: () => Promise<unknown>) => void} */
export function onSubmit(form, work) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(form, work);
  });
}
