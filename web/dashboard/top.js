// The busiest keys of the chosen policy.

import * as api from "./api.js";
import * as ban from "./ban.js";
import { aiming, button, list, make, part, write } from "./dom.js";
import { keyButton } from "./explain.js";
import { number, withMode } from "./format.js";

/** @import { Key, Policy } from "./model.d.ts" */

const ROWS = 10;

const isAiming = aiming(part("#top-keys"));

const show = list(
  part("#top-keys"),
  (/** @type {Key & { policy: string, share: number }} */ item) => `${item.policy} ${item.key}`,
  ({ policy, key }) => {
    const count = make("span", "count");
    const action = make("span");
    const order = button("Ban…", "", () => ban.prepare({ policy, key }));
    const element = make("li", "", keyButton(part("#ask"), policy, key), count, action, order);
    return {
      element,
      update(item) {
        const step = item.action ?? "pass";
        write(count, number(item.count) + (item.refused ? ` + ${number(item.refused)}` : ""));
        count.title = `${number(item.count)} counted, ${number(item.refused)} refused`;
        write(action, step, `badge ${step}`);
        element.className = `measured ${step}`;
        element.style.setProperty("--share", `${item.share}`);
      },
    };
  },
);

/** Numbers the calls, so that a slow answer does not replace a newer one. */
let asked = 0;

/** @param {Policy} chosen */
export async function refresh({ name: policy, mode }) {
  const turn = ++asked;
  const { keys } = await api.top(policy, ROWS);
  if (turn !== asked || isAiming()) return;
  const most = Math.max(1, ...keys.map(({ count, refused }) => count + refused));
  write(part("#top-policy"), `${withMode(policy, mode)}: counted + refused`);
  show(keys.map((key) => ({ ...key, policy, share: (key.count + key.refused) / most })));
}
