// The clicks of the viewer's tests. Usage: viewer.mjs SCENE URL [FOLDER FOR PICTURES]

import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';

const [scene, url, pictures] = process.argv.slice(2);
const { chromium } = createRequire(import.meta.url)('playwright-core');
const browser = await chromium.launch({ executablePath: '/usr/bin/chromium', args: ['--disable-gpu'] });
const page = await browser.newPage({ viewport: { width: 1360, height: 820 }, permissions: ['clipboard-read', 'clipboard-write'] });
page.setDefaultTimeout(30_000);
const problems = [];
page.on('pageerror', (error) => problems.push(error.message));
page.on('console', (message) => message.type() === 'error' && problems.push(message.text()));
page.on('dialog', () => problems.push('recorded text ran'));
page.on('request', (request) => request.url().startsWith(url.split('#')[0]) || problems.push(`it asked for ${request.url()}`));

const see = (selector, text) => page.locator(selector, { hasText: text }).first().waitFor();
const click = (selector, text) => page.locator(selector, { hasText: text }).first().click();

async function picture(name) {
  if (!pictures) return;
  // A temporary home's name would only distract.
  await page.locator('dd, pre:not(:has(*)), .cwd').evaluateAll((all, home) => all.forEach((it) => (it.textContent = it.textContent.replaceAll(home, '/home/dev'))), process.env.HOME);
  await page.screenshot({ path: `${pictures}/${scene}-${name}.png` });
}

async function steps() {
  await see('article .said.reasoning', 'Let me see.');
  await see('article .card', /python3 test_price.py.*exit 1.*project.*a discount is in percent/s);
  await see('.row.lane-1', 'Only the test calls it.');
  await picture('first');
  await page.keyboard.press('j');
  await see('article .card', /Read.*def total/s);
  await click('.row', 'taken as an amount');
  await see('article .added', '(1 - discount / 100)');
  assert.match(page.url(), /step\/4$/);
  await picture('step');
  await page.reload();
  await page.locator('.line', { hasText: 'undo' }).getByText('Copy').click();
  await see('button', 'Copied');
  assert.match(await page.evaluate(() => navigator.clipboard.readText()), /^runpen undo \w{10} --to 4$/);
  await click('article a', 'New in request');
  await see('article .added', 'Only the test calls it.');
  assert.equal(await page.locator('article .added', { hasText: 'I will run the tests' }).count(), 0);
  await picture('new');
  await page.keyboard.press('v');
  await page.getByLabel('As sent').check();
  assert.ok(JSON.parse(await page.locator('pre.whole').textContent()).messages.length > 6);
  await picture('request');
  await click('article a', 'Step');
  await page.keyboard.press('/');
  await page.keyboard.type('SRC=X');
  await see('.found', /^1 of/);
  await page.keyboard.press('Enter');
  await see('article pre', '<img src=x onerror=alert(1)></script>');
  await page.getByRole('searchbox').fill('');
  await page.locator('canvas').first().click({ position: { x: 5, y: 30 } });
  await see('article h2', 'Step 1');
  await click('header a', 'Changes');
  await see('.page .removed', 'subtotal - discount');
  await picture('changes');
  await click('header a', 'Record');
  await see('tr', /10.0.0.1.*refused/);
  await see('.page h2', 'Record complete');
  await picture('coverage');
}

const scenes = {
  offline: steps,
  async run() {
    await page.locator('.notices summary code').click();
    await see('.notices [open]', /drifted.*step 5.*recorded.*replayed/s);
    await picture('replay');
    await page.locator('.notices summary code').click();
    await steps();
    await click('header a', 'Forks');
    await see('.fork', /large.*passed.*subtotal \* discount/s);
    await see('.fork', /small.*failed.*== 31/s);
    await picture('forks');
    await click('.runs ul ul a', 'small');
    await see('header', 'forked from step 4');
    const colour = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const light = await colour();
    await page.emulateMedia({ colorScheme: 'dark' });
    await page.locator('html.dark').waitFor();
    assert.notEqual(await colour(), light);
    await click('header a', 'step 4 of');
    await see('article h2', 'Step 4');
    await picture('dark');
    await page.setViewportSize({ width: 390, height: 780 });
    await picture('narrow-step');
    await click('a.back', '←');
    await see('.row', 'Fix the failing');
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390);
    await picture('narrow');
  },
  // For the benchmarks: milliseconds until it is open, and of a slow frame while it scrolls.
  async timed() {
    await page.locator('article h2').waitFor();
    console.log(await page.evaluate(async () => {
      const [opened, list, frames] = [window.opened, document.querySelector('.steps'), []];
      for (let before = await new Promise(requestAnimationFrame); frames.length < 200; ) {
        list.scrollTop += 400;
        frames.push(-before + (before = await new Promise(requestAnimationFrame)));
      }
      return `${opened} ${frames.sort((a, b) => b - a)[10]}`;
    }));
  },
  async live() {
    await see('header', /running.*2,000 steps/s);
    await page.keyboard.press('G');
    await see('.row[aria-current]', 'prompt 2000');
    assert.ok((await page.locator('.row').count()) < 50);
    await picture('long');
    writeFileSync('go', '');
    await see('.row', 'prompt 2001');
  },
};

await page.addInitScript(() => new MutationObserver(() => document.querySelector('article h2') && (window.opened ??= performance.now())).observe(document, { childList: true, subtree: true }));
await page.goto(url);
await scenes[scene]();
assert.deepEqual(problems, []);
await browser.close();
