// The list of steps, beside the chosen one. Only the rows in sight exist.

/** As in the style sheet. */
const ROW_HEIGHT = 54;
const MAX_LANES = 4;

/** @param {unknown} value @returns {string} */
const textIn = (value) => (typeof value === 'string' ? value : Object.values(value ?? {}).map(textIn).join('\n'));

class Timeline {
  /** @param {Run} run @param {HTMLInputElement} search */
  constructor(run, search) {
    this.run = run;
    this.search = search;
    this.rows = run.rows;
    /** @type {Promise<string[]> | null} */
    this.texts = null;
    /** @type {Place} */
    this.place = { id: run.id, tab: '', exchange: null, pane: '' };
    this.sheet = el('.sheet');
    this.list = el('.steps', { scroll: () => this.drawRows(), 'aria-label': 'Steps' }, this.sheet);
    this.found = el('p.found', { role: 'status' });
    this.detail = el('article');
    this.figures = el('.charts');
    this.charts = charts(run, (row) => this.choose(row));
    this.node = el('.timeline', {}, this.figures, el('.left', {}, this.found, this.list), this.detail);
    new ResizeObserver(() => this.drawRows()).observe(this.list);
    this.update(run);
  }

  /** @param {Run} run */
  update(run) {
    const wasAtEnd = this.list.scrollTop > 0 && this.list.scrollHeight - this.list.scrollTop - this.list.clientHeight < ROW_HEIGHT;
    [this.run, this.texts] = [run, null];
    this.charts = charts(run, (row) => this.choose(row));
    fill(this.figures, this.charts.map((chart) => chart.node));
    this.charts.forEach((chart) => chart.mark(this.chosen()?.exchange ?? null));
    this.filter().then(() => wasAtEnd && this.list.scrollTo(0, this.list.scrollHeight));
  }

  async filter() {
    const wanted = this.search.value.trim().toLowerCase();
    if (wanted) fill(this.found, 'Searching…');
    const texts = wanted && (await (this.texts ??= allDetails(this.run).then((details) => details.map((detail) => textIn(detail).toLowerCase()))));
    if (wanted !== this.search.value.trim().toLowerCase()) return;
    this.rows = this.run.rows.filter((_, at) => !texts || texts[at]?.includes(wanted));
    fill(this.found, wanted && `${this.rows.length} of ${this.run.rows.length} match`);
    this.drawRows();
  }

  chosen() {
    return this.run.rows.find((row) => row.exchange === this.place.exchange) ?? this.run.rows.find((row) => row.step) ?? this.run.rows.at(0);
  }

  /** @param {Row | undefined} row */
  choose(row) {
    if (row) location.replace(`#${this.run.id}/${rowName(row, this.run)}${this.place.pane && `/${this.place.pane}`}`);
  }

  /** @param {number} by */
  move(by) {
    const at = this.rows.findIndex((row) => row === this.chosen());
    this.choose(this.rows[Math.max(0, Math.min(this.rows.length - 1, at + by))]);
  }

  /** @param {Place} place */
  show(place) {
    this.place = place;
    const row = this.chosen();
    const top = this.rows.findIndex((other) => other === row) * ROW_HEIGHT;
    this.node.classList.toggle('is-open', place.exchange !== null);
    this.drawRows();
    if (top >= 0) this.list.scrollTop = Math.min(top, Math.max(this.list.scrollTop, top + ROW_HEIGHT - this.list.clientHeight));
    this.charts.forEach((chart) => chart.mark(row?.exchange ?? null));
    this.drawDetail();
    this.detail.scrollTop = 0;
  }

  drawDetail() {
    const row = this.chosen();
    if (row) later(this.detail, detailOf(this.run, row, this.place.pane), (detail) => detail);
    else fill(this.detail, nothing('No model call, command or change is recorded.'));
  }

  drawRows() {
    const [first, chosen] = [Math.max(0, Math.floor(this.list.scrollTop / ROW_HEIGHT) - 8), this.chosen()];
    this.sheet.style.height = `${this.rows.length * ROW_HEIGHT}px`;
    this.sheet.style.paddingTop = `${first * ROW_HEIGHT}px`;
    fill(this.sheet, this.rows.slice(first, first + 16 + this.list.clientHeight / ROW_HEIGHT).map((row) => this.row(row, row === chosen)));
  }

  /** @param {Row} row @param {boolean} isChosen */
  row(row, isChosen) {
    const lane = row.lane && ((row.lane - 1) % MAX_LANES) + 1;
    const isAside = row.step === null && !row.lane;
    const acts = row.acts.map(([name, gist]) => [el('b', {}, name), ` ${gist}  `]);
    const prompt = !isAside && row.prompt && el('span.prompt', {}, row.prompt);
    const lines = [isAside && rowTitle(row), prompt, row.text, acts.length > 0 && el('code', {}, acts)].filter(Boolean);
    if (lines.length > 2) lines.splice(1, 1);
    const href = `#${this.run.id}/${rowName(row, this.run)}${this.place.pane && `/${this.place.pane}`}`;
    return el(`a.row.lane-${lane}.${isAside ? 'aside' : ''}`, { href, 'aria-current': isChosen, 'aria-label': rowTitle(row) },
      el('span.number', {}, row.step === null ? (row.lane ? `S${row.lane}` : '·') : String(row.step)),
      el('span.words', {}, lines.length ? lines.map((line) => el('span', {}, line)) : el('span.dim', {}, row.step === 0 ? rowTitle(row) : 'No words')),
      el('span.marks', {}, row.failed && badge('failed', 'bad'), row.files > 0 && badge(counted(row.files, 'file'))));
  }
}
