// Draws the report's charts. Names from the recording reach the page only as text, never as markup.
(() => {
  "use strict";
  const byId = (id) => document.getElementById(id);
  const { width, buckets, seconds, nodes, series } = JSON.parse(byId("data").textContent);
  const colours = ["#2563c9", "#e07b1a", "#1d9a6c", "#c63d4f", "#8256c9", "#8a6b3d", "#d45fb0", "#2fa7bd"];
  const times = Array.from({ length: buckets }, (_, i) => (i * width + Math.min((i + 1) * width, seconds)) / 2);

  const element = (tag, text = "") => Object.assign(document.createElement(tag), { textContent: text });
  const values = ({ unit, steps }, scale = 1) => times.map((_, i) => (steps[i] == null ? null : steps[i] * unit * scale));
  const share = (figures, whole) => (whole ? values(figures, 100 / whole) : times.map(() => null));
  const hasValues = (line) => line.values.some((value) => value != null);

  const percent = (value) => `${Math.round(value)}%`;
  const number = (value) => `${+value.toPrecision(3)}`;
  const gibibytes = (value) => `${number(value)} GiB`;
  const clock = (time) => {
    const whole = Math.round(time);
    const parts = [[Math.floor(whole / 3600), "h"], [Math.floor(whole / 60) % 60, "m"], [whole % 60, "s"]];
    return parts.filter(([count]) => count).map((part) => part.join("")).join(" ") || "0";
  };

  // A metric has a row for each node or GPU, in percent.
  const perNode = (pick) => nodes.map((node, index) => ({ index, label: node.node, values: pick(series[index], node) }));
  const likeNode = (index) => (nodes.length > 1 ? { stroke: colours[index % colours.length], width: 1 } : {});
  const perGPU = (pick) => nodes.flatMap((node, index) =>
    node.gpus.map((gpu, i) => ({ index, label: `${node.node} GPU ${i}`, values: pick(series[index], i, gpu), style: likeNode(index) })));
  const metrics = [
    { title: "CPU use, of the allocation", rows: perNode((s, node) => share(s.cpus, node.cpus_allocated)) },
    { title: "Memory, of the limit", rows: perNode((s, node) => share(s.memory, node.memory_limit_bytes)) },
    { title: "GPU use", rows: perGPU((s, i) => values(s.gpu[i])) },
    { title: "GPU memory, of the total", rows: perGPU((s, i, gpu) => share(s.gpu_memory[i], gpu.memory_total_bytes)) },
  ].filter((metric) => metric.rows.some(hasValues));

  // All charts and the map show the same stretch of time.
  const charts = new Set();
  const everything = { min: 0, max: Math.max(seconds, 1) };
  let shown = everything;
  function zoom(range) {
    shown = range;
    charts.forEach((plot) => plot.setScale("x", shown));
    drawMap();
  }

  const sizes = new ResizeObserver(() =>
    charts.forEach((plot) => plot.setSize({ width: plot.root.parentNode.clientWidth, height: plot.height })));
  sizes.observe(document.body);

  function chart(parent, title, lines, format, top, bands = []) {
    const box = parent.appendChild(element("div"));
    box.append(element("h3", title));
    const axis = { stroke: "#5b6675", grid: { stroke: "#eceff3", width: 1 }, ticks: { show: false } };
    const timeSteps = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, ...[1, 2, 3, 6, 12, 24, 48, 168, 720, 8760].map((h) => h * 3600)];
    const plot = new uPlot({
      width: box.clientWidth,
      height: 150,
      bands,
      padding: [8, 16, 0, 0],
      cursor: { y: false, sync: { key: "time", setSeries: false }, drag: { setScale: false }, bind: { dblclick: () => () => zoom(everything) } },
      scales: { x: { time: false, ...shown }, y: { range: (_, __, highest) => [0, Math.max(top, highest) * 1.02 || 1] } },
      axes: [
        { ...axis, size: 24, space: 70, incrs: timeSteps, values: (_, ticks) => ticks.map(clock) },
        { ...axis, size: 64, space: 22, values: (_, ticks) => ticks.map(format) },
      ],
      series: [
        { label: "Time", value: (_, time) => (time == null ? "" : clock(time)) },
        ...lines.map((line, i) => ({
          label: line.label, stroke: colours[i % colours.length], width: 1.5, points: { show: buckets < 20 }, ...line.style,
          value: (_, value, __, index) => (index == null ? "" : value == null ? "n/a" : format(value)),
        })),
      ],
      hooks: {
        setSelect: [(self) => {
          const { left, width: dragged } = self.select;
          self.setSelect({ width: 0, height: 0 }, false);
          if (dragged > 4 && self.cursor.event) zoom({ min: self.posToVal(left, "x"), max: self.posToVal(left + dragged, "x") });
        }],
      },
    }, [times, ...lines.map((line) => line.values)], box);
    charts.add(plot);
    sizes.observe(box);
    return plot;
  }

  // Many rows are drawn as their mean, within the band that they all lie in.
  function spread(rows) {
    const columns = times.map((_, i) => rows.map((row) => row.values[i]).filter((value) => value != null));
    const each = (combine) => columns.map((column) => (column.length ? combine(column) : null));
    const edge = { stroke: "#9db9e8", width: 1 };
    return [
      { label: "Highest", values: each((column) => column.reduce((a, b) => Math.max(a, b))), style: edge },
      { label: "Lowest", values: each((column) => column.reduce((a, b) => Math.min(a, b))), style: edge },
      { label: `Mean of ${rows.length}`, values: each((column) => column.reduce((a, b) => a + b) / column.length), style: { stroke: colours[0] } },
    ];
  }

  function drawOverview() {
    for (const { title, rows } of metrics) {
      if (rows.length <= colours.length) chart(byId("overview"), title, rows, percent, 100);
      else chart(byId("overview"), title, spread(rows), percent, 100, [{ series: [1, 2], fill: "#2563c922" }]);
    }
  }

  let nodeCharts = [];
  function drawNode(index) {
    nodeCharts.forEach((plot) => {
      charts.delete(plot);
      sizes.unobserve(plot.root.parentNode);
      plot.destroy();
    });
    byId("detail").replaceChildren();
    byId("node").selectedIndex = index;
    const node = nodes[index], own = series[index], perGiB = 2 ** -30;
    byId("devices").textContent = [...new Set(node.gpus.map((gpu) => gpu.name)), node.lost && `lost: ${node.lost}`].filter(Boolean).join(", ");
    const limit = (label, value) => ({ label, values: times.map(() => value || null), style: { stroke: "#5b6675", dash: [5, 5], width: 1 } });
    const gpus = (all, scale) => all.map((one, i) => ({ label: `GPU ${i}`, values: values(one, scale) }));
    const filled = { fill: "#2563c922" };
    nodeCharts = [
      ["CPUs", [{ label: "Used", values: values(own.cpus), style: filled }, limit("Allocated", node.cpus_allocated)], number, 0],
      ["Memory", [
        { label: "Used", values: values(own.memory, perGiB), style: filled },
        { label: "Page cache", values: values(own.cache, perGiB) },
        limit("Limit", node.memory_limit_bytes * perGiB),
      ], gibibytes, 0],
      ["GPU use", gpus(own.gpu), percent, 100],
      ["GPU memory", gpus(own.gpu_memory, perGiB), gibibytes, Math.max(0, ...node.gpus.map((gpu) => gpu.memory_total_bytes * perGiB))],
    ].filter(([, lines]) => lines.some(hasValues)).map((what) => chart(byId("detail"), ...what));
  }

  function openNode(index) {
    drawNode(index);
    byId("one-node").scrollIntoView({ block: "nearest" });
  }

  // The map has a pixel for each row and bucket, which the browser stretches.
  const cells = byId("map-cells");
  const mapRows = () => metrics[byId("metric").selectedIndex].rows;
  const mapBuckets = () => [Math.max(Math.floor(shown.min / width), 0), Math.min(Math.ceil(shown.max / width), buckets)];
  function drawMap() {
    const rows = mapRows(), [first, end] = mapBuckets();
    const rowHeight = Math.max(1, Math.min(18, Math.floor(540 / rows.length)));
    Object.assign(cells, { width: Math.max(end - first, 1), height: rows.length }).style.height = `${rows.length * rowHeight}px`;
    const image = new ImageData(cells.width, cells.height);
    rows.forEach((row, y) => row.values.slice(first, end).forEach((value, x) => {
      const level = Math.min(value / 100, 1);
      if (value != null) image.data.set([242 - 227 * level, 246 - 181 * level, 252 - 97 * level, 255], 4 * (y * cells.width + x));
    }));
    cells.getContext("2d").putImageData(image, 0, 0);
    byId("map-names").replaceChildren(...rows.flatMap((row, y) => {
      if (y % Math.ceil(16 / rowHeight)) return [];
      const name = element("span", row.label);
      name.style.top = `${y * rowHeight}px`;
      return [name];
    }));
  }

  function pointedAt(event) {
    const pick = (offset, size, count) => Math.max(0, Math.min(Math.floor((offset / size) * count), count - 1));
    const row = mapRows()[pick(event.offsetY, cells.clientHeight, cells.height)];
    return { row, bucket: mapBuckets()[0] + pick(event.offsetX, cells.clientWidth, cells.width) };
  }

  function wireTable() {
    const body = byId("nodes").tBodies[0];
    let sorted = { column: 0, sign: 1 };
    byId("nodes").tHead.onclick = ({ target: { cellIndex: column } }) => {
      if (column == null) return;
      sorted = { column, sign: column === sorted.column ? -sorted.sign : 1 };
      const key = (row) => Number(row.cells[column].dataset.key || -1);
      body.append(...[...body.rows].sort((a, b) => sorted.sign * (key(a) - key(b))));
    };
    body.onclick = (event) => openNode(Number(event.target.closest("tr").dataset.node));
    body.onkeydown = (event) => event.key === "Enter" && body.onclick(event);
  }

  wireTable();
  byId("node").append(...nodes.map((node) => element("option", node.node)));
  byId("node").onchange = (event) => drawNode(event.target.selectedIndex);
  if (!metrics.length) {
    byId("overview").textContent = "The recording holds no figures.";
    return;
  }
  byId("metric").append(...metrics.map((metric) => element("option", metric.title)));
  byId("metric").onchange = drawMap;
  cells.onclick = (event) => openNode(pointedAt(event).row.index);
  cells.onmousemove = (event) => {
    const { row, bucket } = pointedAt(event), value = row.values[bucket];
    byId("pointed").textContent = `${row.label} at ${clock(times[bucket])}: ${value == null ? "no figure" : percent(value)}`;
  };
  drawOverview();
  drawMap();
  drawNode(0);
})();
