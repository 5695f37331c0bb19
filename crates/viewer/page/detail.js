// All of one step.

/** @param {Row} row */
function rowTitle(row) {
  if (row.step !== null) return row.step === 0 ? 'Before any step' : `Step ${row.step}`;
  return `${row.lane ? `Sub-agent ${row.lane}` : row.thread === 'compaction' ? 'Compaction' : 'Side request'}, exchange ${row.exchange}`;
}

/** @param {Command} command */
function commandCard(command) {
  const status = command.exit ? badge(command.exit, command.exit === 'exit 0' ? 'good' : 'bad') : badge('no end', 'warn');
  return card(
    [el('code.grow', {}, el('span.dim', {}, '$ '), command.text), command.ms !== null && el('span.dim', {}, duration(command.ms)), status],
    el('p.cwd', {}, `in ${command.cwd}`),
    command.stdout && el('pre', {}, command.stdout),
    command.stderr && el('pre.stderr', { title: 'standard error' }, command.stderr),
    command.note && el('p.cwd', {}, `runpen told the model: ${command.note}`),
  );
}

/** @param {Tool} tool */
function toolCard(tool) {
  /** @type {[string, Json][]} */
  const fields = tool.input && typeof tool.input === 'object' ? Object.entries(tool.input) : [['input', tool.input]];
  const input = el('dl', {}, fields.map(([key, value]) => [el('dt', {}, key), el('dd', {}, pretty(value))]));
  return card([el('b.grow', {}, tool.name), tool.failed && badge('failed', 'bad')], input, tool.result && el('pre', {}, tool.result));
}

/** @param {Run} run @param {Row} row @param {Detail} detail */
function story(run, row, { call, tools, commands, patches }) {
  const said = (/** @type {string} */ who, /** @type {string | null | undefined} */ text) =>
    text && el(`.said.${who.toLowerCase()}`, {}, el('h3', {}, who), el('p', {}, text));
  const canUndo = !run.parent && !run.imported;
  return [
    said('Prompt', call?.prompt),
    said('Reasoning', call?.reasoning),
    said('Model', call?.text),
    call?.error && el('p.notice.bad', {}, call.error),
    call && call.status === null && nothing(run.status === 'running' ? 'Waiting for the answer…' : 'No answer came.'),
    [...tools, ...commands].sort((a, b) => a.place - b.place).map((action) => ('name' in action ? toolCard(action) : commandCard(action))),
    patches.map(patchCard),
    !!row.step && [
      el('h3', {}, 'From this step'),
      canUndo && commandLine(`runpen undo ${run.id} --to ${row.step}`),
      commandLine(`runpen fork ${run.id} --from ${row.step}`),
    ],
  ];
}

/** @param {Run} run @param {Row} row @param {string} pane */
async function detailOf(run, row, pane) {
  const [path, here] = [`runs/${run.id}/${row.exchange}`, `#${run.id}/${rowName(row, run)}`];
  /** @type {Detail} */
  const detail = await ask(path);
  const panes = [['', 'Step'], ['new', 'New in request'], ['request', 'Request'], ['response', 'Response']].slice(0, detail.call ? 4 : 1);
  const body = pane === 'new' ? await sinceBefore(run, row)
    : pane === 'request' || pane === 'response' ? exactBody(await ask(`${path}/${pane}`))
    : story(run, row, detail);
  const facts = [detail.call?.model, `${short(allInput(row.usage))} in, ${short(row.usage.output)} out`, duration(row.model_ms)];
  return [
    el('.bar', {},
      el('a.back', { href: `#${run.id}`, 'aria-label': 'Back to the steps' }, '←'),
      el('h2', {}, rowTitle(row)),
      el('span.grow.dim', { title: detail.call?.url ?? '' }, detail.call && facts.filter(Boolean).join(' · ')),
      copyButton('Copy link', () => new URL(here, location.href).href)),
    el('nav.panes', {}, panes.map(([name, title]) => el('a', { href: `${here}/${name}`, 'aria-current': name === pane }, title))),
    body,
  ];
}
