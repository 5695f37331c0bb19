// The frame: the runs, the chosen one's heading, the keys, and keeping up with a live run.

const search = /** @type {HTMLInputElement} */ (el('input', { type: 'search', placeholder: 'Search steps  /', 'aria-label': 'Search steps' }));
const [runList, heading, tabBar, notices, content] = [el('nav.runs', { 'aria-label': 'Runs' }), el('.heading'), el('nav.panes'), el('.notices'), el('.content')];
/** @type {Summary[]} */
let runs = [];
/** @type {Timeline | null} */
let timeline = null;

/** @param {Summary} run */
function statusOf(run) {
  if (run.status !== 'finished') return badge(run.status, run.status === 'running' ? 'live' : 'warn');
  return run.exit_code !== 0 && badge(`exit ${run.exit_code}`, 'bad');
}

/** @param {Summary} run */
const startOf = (run) => new Date(run.started).toLocaleString(undefined, { month: 'short', day: 'numeric', hour: '2-digit', minute: '2-digit' });

function drawRuns() {
  const ids = new Set(runs.map((run) => run.id));
  /** @type {Map<string | null, Summary[]>} */
  const children = new Map();
  for (const run of runs) {
    const parent = run.parent && ids.has(run.parent) ? run.parent : null;
    children.set(parent, children.get(parent) ?? []).get(parent)?.push(run);
  }
  /** @param {Summary} run @returns {Child} */
  const item = (run) => el('li', {},
    el('a', { href: `#${run.id}`, 'aria-current': run.id === timeline?.run.id, click: () => document.body.classList.remove('shows-runs') },
      el('span.title', {}, run.parent && ids.has(run.parent) ? run.model ?? 'Fork' : run.title),
      el('span.dim', {}, `${run.id.slice(0, 6)} · ${counted(run.steps, 'step')} · `, statusOf(run) || (run.parent ? 'fork' : startOf(run)))),
    children.has(run.id) && el('ul', {}, children.get(run.id)?.toReversed().map(item)));
  fill(runList, el('ul', {}, children.get(null)?.slice(0, 500).map(item)));
}

/** @param {Run} run @param {Place} place */
function drawHeading(run, place) {
  document.title = `${visible(run.title)} · runpen`;
  const facts = [run.id, run.agent, counted(run.steps, 'step'), duration(run.duration_ms), `${short(allInput(run.usage))} tokens in, ${short(run.usage.output)} out`];
  const origin = run.parent && [' · forked from ', el('a', { href: `#${run.parent}/step/${run.from}` }, `step ${run.from ?? '?'} of ${run.parent}`)];
  const verdict = run.replay && badge(`${run.replay.frozen ? 'frozen ' : ''}replay ${run.replay.verdict}`, { identical: 'good', drifted: 'warn' }[run.replay.verdict] ?? 'bad');
  fill(heading, el('.bar', {}, el('h1', { title: run.title }, run.title), statusOf(run), verdict, run.imported && badge('imported')), el('p.dim', { title: run.project }, facts.join(' · '), origin));
  const forks = runs.filter((other) => other.parent === run.id).length;
  /** @type {[string, string, number][]} */
  const tabs = [['', 'Timeline', 0], ['changes', 'Changes', run.files], ['forks', 'Forks', forks], ['coverage', 'Record', run.coverage.gaps.length]];
  fill(tabBar, tabs.filter(([name]) => !embedded || name !== 'forks').map(([name, title, count]) =>
    el('a', { href: `#${run.id}/${name}`, 'aria-current': name === place.tab }, title, count > 0 && badge(String(count), name === 'coverage' ? 'warn' : ''))));
  const shown = `${run.id} ${place.tab}`;
  if (notices.dataset.shown !== shown) fill(notices, !place.tab && replayNotice(run));
  notices.dataset.shown = shown;
}

async function route() {
  const id = location.hash.slice(1).split('/')[0] || runs.at(0)?.id;
  if (!id) return void fill(content, el('.page', {}, nothing('There are no runs yet. Record one:'), commandLine('runpen claude')));
  if (timeline?.run.id !== id) {
    const address = location.hash;
    const run = await ask(`runs/${encodeURIComponent(id)}`);
    if (address !== location.hash) return;
    search.value = '';
    timeline = new Timeline(run, search);
    drawRuns();
  }
  const { run } = timeline;
  const place = placeIn(run);
  drawHeading(run, place);
  if (place.tab === 'coverage') fill(content, el('.page.narrow', {}, coverageTab(run)));
  else if (place.tab === 'changes') fill(content, later(el('.page'), ask(`runs/${id}/patches`), changesTab));
  else if (place.tab === 'forks') fill(content, later(el('.page'), ask(`runs/${id}/forks`), (forkList) => forksTab(run, forkList)));
  else {
    if (!timeline.node.isConnected) fill(content, timeline.node);
    timeline.show(place);
  }
}

async function refresh() {
  const [before, shown] = [JSON.stringify(runs), timeline];
  runs = await ask('runs');
  if (JSON.stringify(runs) !== before) drawRuns();
  if (!shown) return runs.length && !location.hash ? route() : undefined;
  const run = shown.run.status === 'running' ? await ask(`runs/${shown.run.id}`) : shown.run;
  if (shown !== timeline) return;
  if (JSON.stringify(run) !== JSON.stringify(shown.run)) {
    const chosen = JSON.stringify(shown.chosen());
    shown.update(run);
    if (chosen !== JSON.stringify(shown.chosen())) shown.drawDetail();
  } else if (JSON.stringify(runs) === before && notices.dataset.shown) return;
  drawHeading(run, placeIn(run));
}

/** @param {Error} error */
function fail(error) {
  delete notices.dataset.shown;
  fill(notices, el('p.notice.bad', {}, error.message));
}

/** @param {boolean} isDark */
function setTheme(isDark) {
  document.documentElement.classList.toggle('dark', isDark);
  timeline?.charts.forEach((chart) => chart.mark(timeline?.chosen()?.exchange ?? null));
}

const toggleTheme = () => setTheme(!document.documentElement.classList.contains('dark'));

/** @param {KeyboardEvent} event */
function onKey(event) {
  const nextPane = () => /** @type {HTMLElement | null} */ (document.querySelector('article .panes [aria-current] + a') ?? document.querySelector('article .panes a'))?.click();
  /** @type {Record<string, () => void>} */
  const always = { ArrowDown: () => timeline?.move(1), ArrowUp: () => timeline?.move(-1) };
  /** @type {Record<string, () => void>} */
  const keys = event.target === search
    ? { ...always, Escape: () => search.blur(), Enter: () => { timeline?.choose(timeline.rows[0]); search.blur(); } }
    : { ...always, j: always.ArrowDown, k: always.ArrowUp, g: () => timeline?.move(-Infinity), G: () => timeline?.move(Infinity), '/': () => search.select(), v: nextPane, t: toggleTheme };
  const isScrolling = event.key in always && !timeline?.node.isConnected;
  if (event.ctrlKey || event.metaKey || event.altKey || isScrolling || !(event.key in keys)) return;
  event.preventDefault();
  keys[event.key]();
}

async function start() {
  const darkness = matchMedia('(prefers-color-scheme: dark)');
  (darkness.onchange = () => setTheme(darkness.matches))();
  const hints = [['j k', 'step'], ['g G', 'first, last'], ['v', 'view'], ['t', 'theme']].map(([key, does]) => el('span', {}, el('kbd', {}, key), ` ${does}`));
  const menu = el('button.menu', { click: () => document.body.classList.toggle('shows-runs') }, 'Runs');
  document.body.classList.toggle('offline', !!embedded);
  document.body.append(
    el('aside', {}, el('p.brand', {}, 'runpen'), runList, el('footer', {}, hints)),
    el('main', {}, el('header', {}, el('.bar', {}, heading, menu, el('button', { click: toggleTheme, 'aria-label': 'Light or dark' }, '◐')), el('.bar.tabs', {}, tabBar, search)), notices, content));
  search.oninput = () => {
    if (timeline && !timeline.node.isConnected) location.hash = timeline.run.id;
    timeline?.filter().catch(fail);
  };
  onkeydown = onKey;
  onhashchange = () => route().catch(fail);
  runs = await ask('runs');
  await route().catch(fail);
  drawRuns();
  while (!embedded) {
    await new Promise((done) => setTimeout(done, 1000));
    if (!document.hidden) await refresh().catch(fail);
  }
}

start().catch(fail);
