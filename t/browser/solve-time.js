// The benchmark behind scripts/bench --solve-time: how long a visitor waits at the default difficulty.

import { arrival, launch, newPage } from "./chromium.js";
import { ALWAYS, serve } from "./site.js";

const VISITS = 21;
const TARGET_MS = 500;

const cleanups = [];
const run = { after: (cleanup) => cleanups.unshift(cleanup) };

/** From asking for a page, without a pass, to the last byte of the site's own answer. */
async function visit(page, site) {
  await page.context().clearCookies();
  await page.goto("about:blank");
  // Looking into the page before then would slow it down with Playwright's own scripts.
  const admitted = page.waitForResponse((response) => response.ok() && response.request().isNavigationRequest());
  const start = Date.now();
  await page.goto(site.url, { waitUntil: "commit" });
  await admitted;
  await arrival(page);
  return (await page.evaluate(() => performance.timing.responseEnd)) - start;
}

const browser = await launch();
try {
  const page = await newPage(run, browser);
  const cases = [];
  for (const [name, http] of [
    ["unchallenged", ""],
    ["difficulty=1", `${ALWAYS} tidegate_challenge difficulty=1;`],
    ["default", ALWAYS],
  ]) {
    cases.push({ name, site: await serve(run, { http }), times: [] });
  }
  for (let round = 0; round < VISITS; round++) {
    for (const { site, times } of cases) times.push(await visit(page, site));
  }

  console.log(
    `Milliseconds until the site's page has arrived, over ${VISITS} visits in Chromium ${browser.version()}.`,
  );
  const table = {};
  for (const { name, times } of cases) {
    times.sort((a, b) => a - b);
    table[name] = { median: times[VISITS >> 1], slowest: times.at(-1) };
  }
  console.table(table);
  if (table.default.median >= TARGET_MS) {
    console.error(`bench: the default takes a median of ${table.default.median} ms; the target is under ${TARGET_MS}`);
    process.exitCode = 1;
  }
} finally {
  for (const cleanup of cleanups) await cleanup();
  await browser.close();
}
