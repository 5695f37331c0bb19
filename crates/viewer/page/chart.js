// Tokens and time by step.

/**
 * @param {Row[]} steps
 * @param {string} title
 * @param {[string, (row: Row) => number][]} series From the bottom up.
 * @param {(value: number) => string} spell
 * @param {(row: Row) => void} choose
 */
function chart(steps, title, series, spell, choose) {
  const canvas = /** @type {HTMLCanvasElement} */ (el('canvas', { role: 'img', 'aria-label': `${title} by step` }));
  const top = steps.reduce((most, row) => Math.max(most, series.reduce((sum, [, of]) => sum + of(row), 0)), 0);
  const scale = `up to ${spell(top)}`;
  const reading = el('span.grow.dim', {}, scale);
  const slot = () => Math.min(canvas.clientWidth / steps.length, 36);
  const under = (/** @type {MouseEvent} */ event) => steps[Math.floor(event.offsetX / slot())];
  /** @type {number | null} */
  let chosen = null;

  function draw() {
    const pen = canvas.getContext('2d');
    const [width, height, style] = [slot(), canvas.clientHeight, getComputedStyle(canvas)];
    if (!pen || !height) return;
    [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, height * devicePixelRatio];
    pen.scale(devicePixelRatio, devicePixelRatio);
    const colours = series.map((_, at) => style.getPropertyValue(`--series-${at}`));
    steps.forEach((row, at) => {
      let floor = height;
      series.forEach(([, of], which) => {
        const rise = (of(row) / (top || 1)) * (height - 4);
        pen.fillStyle = colours[which];
        pen.fillRect(at * width, (floor -= rise), Math.max(width - (width > 5 ? 2 : 0), 1), rise);
      });
    });
    const at = steps.findIndex((step) => step.exchange === chosen);
    pen.strokeStyle = style.color;
    if (at >= 0) pen.strokeRect(at * width + 0.5, 0.5, Math.max(width - 3, 1), height - 1);
  }

  canvas.onmousemove = (event) => {
    const row = under(event);
    fill(reading, row ? `step ${row.step}: ${series.map(([, of]) => spell(of(row))).join(' + ')}` : scale);
  };
  canvas.onmouseleave = () => fill(reading, scale);
  canvas.onclick = (event) => under(event) && choose(under(event));
  new ResizeObserver(draw).observe(canvas);
  const legend = series.map(([name], at) => el(`span.key.series-${at}`, {}, name));
  const node = el('figure', {}, el('figcaption', {}, el('b', {}, title), reading, legend), canvas);
  return { node, mark: (/** @type {number | null} */ exchange) => { chosen = exchange; draw(); } };
}

/** @param {Run} run @param {(row: Row) => void} choose */
function charts(run, choose) {
  const steps = run.rows.filter((row) => row.step);
  return steps.length === 0 ? [] : [
    chart(steps, 'Tokens', [['cached', (row) => row.usage.cache_read], ['in', (row) => row.usage.input + row.usage.cache_write], ['out', (row) => row.usage.output]], short, choose),
    chart(steps, 'Time', [['commands', (row) => row.command_ms], ['model', (row) => row.model_ms]], duration, choose),
  ];
}
