// The clicks of the viewer's tests. Usage: viewer.mjs SCENE URL [FOLDER FOR PICTURES]

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";

const require = createRequire(import.meta.url);
const [scene, givenUrl, pictures] = process.argv.slice(2);

let server;
process.on("exit", () => server?.kill());
async function serve() {
  server = spawn(process.env.RUNPEN, ["ui"], { stdio: ["ignore", "pipe", "ignore"] });
  return String(await once(server.stdout, "data")).trim();
}
const runpen = (...args) =>
  new Promise((done) =>
    execFile(process.env.RUNPEN, args, (_, stdout) => done(stdout)).stdin.end(),
  );

const url = givenUrl || (await serve());
const browser = await require("playwright-core").chromium.launch({
  executablePath: "/usr/bin/chromium",
  args: ["--disable-gpu"],
});
const page = await browser.newPage({
  viewport: { width: 1360, height: 820 },
  permissions: ["clipboard-read", "clipboard-write"],
});
page.setDefaultTimeout(20_000);
const problems = [];
page.on("pageerror", (error) => problems.push(error.stack));
page.on(
  "console",
  (message) =>
    message.type() === "error" &&
    !message.text().startsWith("Failed to load resource") &&
    problems.push(message.text()),
);
page.on("dialog", () => problems.push("recorded text ran"));
page.on(
  "request",
  (request) =>
    new URL(request.url()).host ===
      new URL(page.url().startsWith("about") ? url : page.url()).host ||
    request.isNavigationRequest() ||
    problems.push(`it asked for ${request.url()}`),
);

const find = (selector, text) => page.locator(selector, { hasText: text }).first();
const see = (selector, text) => find(selector, text).waitFor();
const click = (selector, text) => find(selector, text).click();
const count = (selector, text) => page.locator(selector, { hasText: text }).count();
const tab = async (name) => {
  await click(".run-head .tabs a", name);
  await see(".run-head [aria-current]", name);
};
const go = (fragment) => page.goto(page.url().split("#")[0] + fragment);
const press = (key) => page.keyboard.press(key);

/** Waits until nothing covers or clips the element. */
async function seeInSight(selector) {
  await page.waitForFunction((selector) => {
    const element = document.querySelector(selector);
    const box = element?.getBoundingClientRect();
    return (
      box &&
      element.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2))
    );
  }, selector);
}

/** Checks a view with axe-core, and that it is no wider than the window. */
async function inspect(name) {
  if (pictures) await page.screenshot({ path: `${pictures}/${scene}-${name}.png` });
  if (scene === "offline") return;
  if (await page.evaluate(() => !window.axe)) await page.evaluate(require("axe-core").source);
  const violations = await page.evaluate(
    async () => (await axe.run({ resultTypes: ["violations"] })).violations,
  );
  for (const { id, impact, nodes } of violations) {
    if (impact === "serious" || impact === "critical")
      problems.push(`${name}: ${id}: ${nodes[0].html} ${nodes[0].failureSummary}`);
  }
  assert.equal(
    await page.evaluate(() => document.documentElement.scrollWidth),
    page.viewportSize().width,
  );
}

/** What the served page and the exported one both tell. */
async function story() {
  await see(".step .reasoning", "Let me see.");
  await see(".step .card", /python3 test_price.py.*exit 1.*a discount is in percent/s);
  await see(".row.lane-1", "Only the test calls it.");
  await see(".row", /The second test fails.*failed/s);
  await see(".run-head .badge", "replay drifted");
  await press("j");
  await see(".step .card", /Read price.py.*def total/s);
  await click(".row", "taken as an amount");
  await see(".step .added .word", "/ 100");
  assert.match(page.url(), /step\/4$/);
  await inspect("step");
  await click(".step a", "New in request");
  await see(".step .added", "Only the test calls it.");
  assert.equal(await count(".step .added", "I will run the tests"), 0);
  await press("v");
  await see(".output-row", '"model"');
  await press("/");
  await page.keyboard.insertText("ALERT(1)></");
  await press("Enter");
  await see(".found", /^1 of/);
  await see(".step pre:has(mark)", "<img src=x onerror=alert(1)></script>");
  await page.getByRole("searchbox").fill("");
  await click(".row", "Fixed:");
  await see(".markdown:has(strong)", "<img src=x");
  await tab("Changes");
  await see(".removed", "subtotal - discount");
  await see(".hunk a", "step 4");
  await inspect("changes");
  await click(".hunk a", "step 4");
  await seeInSight("[id='Changed price.py'] .card-head");
  await click(".row", "Fixed:");
  await tab("Coverage");
  await see("tr", /refused.test.*1 refused/);
  await see(".pane h2", "Record complete");
  await see(".facts", "bubblewrap");
  await inspect("coverage");
  await tab("Forks");
  await see(".comparison", /2 forks from step 4.*Keep it short/s);
  await see(".fork", /large.*passed.*subtotal \* discount/s);
  await see(".fork", /small.*failed.*python3 test_price.py.*exit 1.*AssertionError/s);
  await inspect("forks");
  await tab("Steps");
  await see(".step h2", "Step 6");
}

const scenes = {
  async offline() {
    await story();
    await click(".row", "taken as an amount");
    await see(".step h2", "Step 4");
    assert.equal(await count(".command-line"), 0);
  },

  async run() {
    await story();
    await click(".command-line:has-text('undo') button", "Copy");
    await see("button", "Copied");
    assert.match(
      await page.evaluate(() => navigator.clipboard.readText()),
      /^runpen undo \w{10} --to 6$/,
    );
    await press("t");
    await page.reload();
    await see("html.dark .row");
    await tab("Forks");
    await see(".commits", "Take percent");
    await click(".fork h3 a", "small");
    await click(".origin a", "step 4 of");
    await see(".step .added");
    await inspect("dark");
    await page.setViewportSize({ width: 420, height: 780 });
    await press("/");
    await see("input.search:focus");
    await see(".row", "Fix the failing");
    await click("a.brand");
    await see("a.run", /Fix the failing.*\$\d/s);
    await see(".spending");
    await inspect("home");
    await page.getByRole("searchbox").fill("only the TEST calls");
    await click("a.hit", "answer");
    await see(".step mark", "Only the test calls");
  },

  async live() {
    await click(".live-run", "thirty files");
    await see(".step .card", /running.*early/s);
    await click(".step .output");
    writeFileSync("shared", readFileSync("shared", "utf8").replace("\n50\n", "\nmine\n"));
    await tab("Changes");
    await see(".pane h2", "1 file changed");
    await find(".pane .fold", "shared").focus();
    writeFileSync("go", "");
    await see(".run-head .badge", "finished");
    await see(".pane h2", "31 files changed");
    await see(".run-head .tabs a", "Changes31");
    await see(".fold:focus", "shared");
    await see("#file-shared", /step 1.*first.*step 3.*last/s);
    assert.equal(await count("#file-shared .added", "mine"), 0);
    await see("[id='file-outside%3Ashared'] .added", "mine");
    await click("#file-shared .hunk button", "unchanged lines");
    await see("#file-shared .same", "mine");
    await see("#file-shared .fold:focus");

    // Neither a key nor a change of tab loses the place.
    const scrolled = () => find(".pane").evaluate((pane) => pane.scrollTop);
    await press("j");
    await see("[id='file-outside%3Ago'] .fold:focus");
    const top = await scrolled();
    assert.ok(top > 0);
    await tab("Steps");
    await see(".step .card", /exit 0.*early.*late/s);
    await tab("Changes");
    assert.equal(await scrolled(), top);
  },

  async odd() {
    const [{ id }, { id: wordy }, { id: unrecorded }] = JSON.parse(await runpen("list", "--json"));
    await go(`#${unrecorded}/changes`);
    await see(".notice", "were not recorded");
    await tab("Coverage");
    await see(".notice", "went past the proxy is unseen");
    await go(`#${id.slice(0, 6)}/step/99`);
    await see(".notice", "no step 99");
    await go("#0000000000");
    await see(".notice", "There is no run 0000000000");

    await go(`#${id}/step/2?q=bad+news`);
    await see("pre.output mark .red", /^bad$/);
    await see("pre.output", /^bad news\n/);
    await go(`#${wordy}`);
    await see(".output-row");
    await page.getByRole("searchbox").fill("needle");
    await press("Enter");
    await see(".output-bar", "160,001 lines");
    await seeInSight(".output-row mark");
    assert.ok((await count(".output-row")) < 100);
    await inspect("long-output");

    await go(`#${id}/changes`);
    await see("#file-new", /old → new.*renamed\+1−1.*runpen undo \w+ new old/s);
    await see("#file-tool", "made executable");
    await see("#file-dos", "line endings LF → CRLF");
    await see("#file-link", "symlink to new");
    await click("button", "Side by side");
    await see("#file-new .split", /60.*sixty/s);
    await click("#file-long .fold");
    await see("#file-long .more", "of 15,000");

    // Each of these comes with no reload.
    await runpen("replay", id, "--frozen");
    await see(".run-head .badge", "frozen replay");
    await tab("Forks");
    await runpen("fork", id, "--from", "1", "--model", "local/one", "--verify", "true");
    await see(".fork", /local\/one.*check passed.*forked/s);
    await runpen("undo", id);
    await see(".run-head .badge", "undone");
    server.kill();
    await see(".notice", "has stopped");
    assert.equal(await serve(), url);
    await find(".notice", "has stopped").waitFor({ state: "detached" });
    await go(`#${unrecorded}`);
    await see("h1", "touch");
    await runpen("gc", unrecorded);
    await see(".notice", "may have been removed");
    assert.equal(await count(".run-head"), 0);

    await runpen("export", id, "-o", "../odd.html");
    await page.goto(`file://${process.env.HOME}/odd.html#${id}/changes`);
    await see("tr", /\.env.*withheld/);
  },

  async grid() {
    await see("a.run");
    await runpen("eval", "evals/suite.toml");
    await see(".card-head", /evals.suite.toml.*finished/s);
    await see(".grid tr", /mend.*failed.*passed/s);
    await see(".grid tr", /Pass rate.*0% \(0 to 79\).*100% \(21 to 100\)/s);
    await inspect("grid");
    await click(".grid a", "passed");
    await see(".run-head .badge", "check passed");
  },

  async long() {
    await see(".live-run.waiting", "waiting for you");
    await see(".live-run", "2,000 steps");
    await inspect("home");
    await click(".live-run", "2,000 steps");
    await see(".row[aria-current]", "prompt 2000");
    assert.ok((await count(".row")) < 50);
    await find(".row[aria-current]").focus();
    await press("k");
    await see(".row:focus", "prompt 1999");
    writeFileSync("go", "");
    await see(".row", "prompt 2001");
    await see(".row[aria-current]:focus", "prompt 1999");
    await press("Tab");
    await see(".step :focus");
    await page.setViewportSize({ width: 420, height: 780 });
    await click("a.back");
    await seeInSight(".row[aria-current]");
    await see(".row[aria-current]", "prompt 1999");
  },

  // For the benchmarks: milliseconds until it is open, and of a slow frame while it scrolls.
  async timed() {
    await see("article h2");
    console.log(
      await page.evaluate(async () => {
        const list = document.querySelector(".rows");
        const frames = [];
        for (let before = await new Promise(requestAnimationFrame); frames.length < 200;) {
          list.scrollTop += 400;
          frames.push(-before + (before = await new Promise(requestAnimationFrame)));
        }
        return `${window.opened} ${frames.sort((a, b) => b - a)[10]}`;
      }),
    );
  },
};

await page.addInitScript(() =>
  new MutationObserver(
    () => document.querySelector("article h2") && (window.opened ??= performance.now()),
  ).observe(document, { childList: true, subtree: true }),
);
await page.goto(url);
try {
  await scenes[scene]();
} catch (error) {
  problems.push(error.stack, page.url(), (await find("body").innerText()).slice(0, 1500));
}
await browser.close();
assert.equal(problems.length, 0, problems.join("\n"));
process.exit();
