// What is shown of a run besides its steps.

/** @param {Run} run */
function replayNotice({ id, replay }) {
  const first = replay?.first_difference;
  return first && el(`details.notice.${replay.verdict === 'diverged' ? 'bad' : 'warn'}`, {},
    el('summary', {}, el('span', {}, `The last replay ${replay.verdict} at `, el('a', { href: `#${id}/step/${first.step}` }, `step ${first.step}`)), el('code.grow', {}, first.place.replaceAll('`', ''))),
    el('dl', {}, el('dt', {}, 'recorded'), el('dd', {}, first.recorded ?? '(nothing)'), el('dt', {}, 'replayed'), el('dd', {}, first.replayed ?? '(nothing)')));
}

/** @param {Patch[]} patches */
const changesTab = (patches) => (patches.length ? patches.map(patchCard) : nothing('No file changed.'));

/** @param {Run} run @param {Fork[]} forks */
function forksTab(run, forks) {
  if (!forks.length) {
    return [nothing('This run has no forks. To try other models from one of its steps:'), commandLine(`runpen compare ${run.id} --from 1 --models A,B --verify CMD`)];
  }
  const column = (/** @type {Fork} */ fork) => el('section.fork', {},
    el('.bar', {}, el('h2.grow', {}, el('a', { href: `#${fork.run}` }, fork.model ?? fork.run)), badge(fork.result, fork.passed === null ? '' : fork.passed ? 'good' : 'bad')),
    table([], [
      ['From step', String(fork.from ?? '–')],
      ['Steps', String(fork.steps)],
      ['Tokens in, out', `${short(fork.usage.input)}, ${short(fork.usage.output)}`],
      ['Cache read, written', `${short(fork.usage.cache_read)}, ${short(fork.usage.cache_write)}`],
      ['Cost', fork.cost === null ? 'unknown' : `$${fork.cost.toFixed(4)}`],
      ['Time', duration(fork.duration_ms)],
      ['Lines', `+${fork.added} −${fork.removed}`],
    ]),
    commandLine(`runpen ${run.imported ? 'diff' : 'apply'} ${fork.run}`),
    fork.said && el('.said', {}, el('h3', {}, 'Last words'), el('p', {}, fork.said)),
    changesTab(fork.patches));
  return el('.forks', {}, forks.map(column));
}

/** @param {Run} run */
function coverageTab({ coverage, hosts, providers, left_out }) {
  const models = Object.entries(providers).map(([host, count]) => [el('code', {}, host), String(count), '', badge('model calls')]);
  const others = hosts.map((traffic) => [el('code', {}, `${traffic.host}:${traffic.port}`), String(traffic.requests), short(traffic.bytes), traffic.refused ? badge('refused', 'bad') : badge('other')]);
  return [
    el('h2', {}, coverage.gaps.length ? 'Record incomplete' : 'Record complete'),
    coverage.gaps.length ? coverage.gaps.map((gap) => el('.notice.warn', {}, el('p', {}, gap.message), gap.hint && el('p.dim', {}, gap.hint))) : el('p.notice.good', {}, 'No gap was found.'),
    el('h2', {}, 'Hosts'),
    models.length + others.length ? table(['Host', 'Requests', 'Bytes', ''], [...models, ...others]) : nothing('No host was asked for.'),
    left_out.length > 0 && [el('h2', {}, 'Left out of the checkpoints'), table(['Path', 'Why'], left_out.map((entry) => [el('code', {}, entry.path), entry.reason]))],
  ];
}
