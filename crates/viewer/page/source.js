// Where the data comes from, and what the address means.

/** @type {Embedded | null} */
const embedded = JSON.parse(document.getElementById('data')?.textContent || 'null');

/** @param {string} path @returns {Promise<any>} */
async function ask(path) {
  if (embedded) {
    const body = embedded.bodies[path]?.map(([first, count]) => embedded.pieces.slice(first, first + count).join(''));
    if (body || path in embedded.answers) return body?.join('') ?? embedded.answers[path];
    throw new Error('This file does not have that run.');
  }
  const response = await fetch(path).catch(() => null);
  if (!response?.ok) throw new Error((await response?.text()) ?? '`runpen ui` has ended. Start it again.');
  return response.json();
}

/** @param {Run} run @returns {Promise<Detail[]>} */
function allDetails(run) {
  return embedded ? Promise.all(run.rows.map((row) => ask(`runs/${run.id}/${row.exchange}`))) : ask(`runs/${run.id}/details`);
}

/** @param {Row} row A retry and a side thread have no step of their own, so they go by exchange. @param {Run} run */
function rowName(row, run) {
  return row.step !== null && run.rows.findLast((other) => other.step === row.step) === row ? `step/${row.step}` : `exchange/${row.exchange}`;
}

/** `#RUN/TAB`, or `#RUN/step/N/PANE`. @param {Run} run @returns {Place} */
function placeIn(run) {
  const [, tab, number, pane] = location.hash.slice(1).split('/');
  const row = run.rows.findLast((candidate) => (tab === 'step' ? candidate.step : tab === 'exchange' ? candidate.exchange : null) === Number(number));
  const isOwnTab = ['changes', 'forks', 'coverage'].includes(tab);
  return { id: run.id, tab: isOwnTab ? tab : '', exchange: row?.exchange ?? null, pane: pane ?? '' };
}
