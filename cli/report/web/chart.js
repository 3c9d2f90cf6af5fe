// Live, reserved and cached memory over time.

const LINES = [
  {label: "Reserved", colour: "reserved", column: 2},
  {label: "Cached", colour: "cached", column: 3},
  {label: "Live", colour: "live", column: 1},
];

let chart = null;

function chartRows(view) {
  // It starts from nothing at the first event: CUDA's start-up would only be a long flat line.
  const times = [view.chart[0], ...view.failures.slice(0, 1).map(failure => failure.time_ns)];
  const end = view.start_ns + view.duration_ns;
  const rows = [[Math.min(end, ...times.filter(Number.isFinite)), 0, 0, 0]];
  for (let at = 0; at < view.chart.length; at += 4) {
    rows.push([view.chart[at], ...LINES.map(line => view.chart[at + line.column])]);
  }
  const last = rows[rows.length - 1];
  rows.push([Math.max(end, last[0] + 1), ...last.slice(1)]);
  return rows;
}

// All of an axis is in one unit, with the digits that tell its ticks apart.
function tickText(ns, granularity, options, graph) {
  const [from, to] = graph.xAxisRange();
  const [scale, unit] = timeUnit(to);
  const digits = Math.ceil(Math.log10(20 * scale / (to - from)));
  return `${Number((ns / scale).toFixed(Math.min(Math.max(digits, 0), 9)))} ${unit}`;
}

function drawMark(canvas, area, x, label, colour, row) {
  if (x < area.x || x > area.x + area.w) return;
  const isRight = x > area.x + area.w / 2;
  canvas.save();
  canvas.strokeStyle = canvas.fillStyle = colourOf(colour);
  canvas.setLineDash([3, 3]);
  canvas.beginPath();
  canvas.moveTo(x, area.y);
  canvas.lineTo(x, area.y + area.h);
  canvas.stroke();
  canvas.font = `600 12px ${getComputedStyle(document.body).fontFamily}`;
  canvas.textAlign = isRight ? "right" : "left";
  const place = [x + (isRight ? -6 : 6), area.y + 12 + 14 * row];
  Object.assign(canvas, {strokeStyle: colourOf("card"), lineWidth: 5, lineJoin: "round"});
  canvas.setLineDash([]);
  canvas.strokeText(label, ...place);
  canvas.fillText(label, ...place);
  canvas.restore();
}

function drawMarks(view, canvas, area, graph) {
  view.failures.forEach((failure, index) => {
    const label = index === view.failures.length - 1 ? "out of memory" : "";
    drawMark(canvas, area, graph.toDomXCoord(failure.time_ns), label, "bad", 1);
  });
  if (view.peak_live_bytes) {
    drawMark(canvas, area, graph.toDomXCoord(view.peak_time_ns),
      `peak ${sizeText(view.peak_live_bytes)}`, "live", 0);
  }
}

function chartOptions(view) {
  const top = Math.max(view.peak_reserved_bytes, view.peak_live_bytes, 1024);
  return {
    labels: ["Time", ...LINES.map(line => line.label)],
    colors: LINES.map(line => colourOf(line.colour)),
    series: {Live: {fillGraph: true}, Cached: {strokeWidth: 0.8}},
    fillAlpha: 0.16,
    stepPlot: true,
    strokeWidth: 1.5,
    legend: "never",
    valueRange: [0, top * (view.failures.length ? 1.2 : 1.12)],
    xRangePad: 3,
    rightGap: 20,
    axisLabelFontSize: 12,
    axisLineColor: colourOf("rule"),
    gridLineColor: colourOf("faint"),
    gridLineWidth: 0.15,
    axes: {
      x: {axisLabelFormatter: tickText, axisLabelWidth: 90, pixelsPerLabel: 66, drawGrid: false},
      y: {axisLabelFormatter: shortSizeText, axisLabelWidth: 62, labelsKMG2: true},
    },
    underlayCallback: (canvas, area, graph) => drawMarks(view, canvas, area, graph),
  };
}

// The library measures its element, so `draw` is for when that is in the page.
function chartSection(view) {
  const rows = chartRows(view);
  const plot = element("div", {class: "plot", role: "img", "aria-label": "Memory over time"});
  const readout = element("span", {class: "tools readout"});
  const whole = element("button", {hidden: "", click: () => chart.resetZoom()}, "Whole run");
  const read = (when, row) => refill(readout, element("span", {class: "faint"}, when),
    [2, 0, 1].map(line => colourKey(LINES[line].colour, LINES[line].label,
      element("b", {}, sizeText(row[line + 1])))));
  const peak = rows.find(row => row[3] === view.peak_live_bytes);
  read("At the peak", peak);

  const draw = () => {
    if (chart) chart.destroy();
    chart = new Dygraph(plot, rows, {
      ...chartOptions(view),
      highlightCallback: (event, ns, points, row) => read(`At ${timeText(ns)}`, rows[row]),
      unhighlightCallback: () => read("At the peak", peak),
      zoomCallback: () => { whole.hidden = !chart.isZoomed("x"); },
    });
  };
  const title = view.isJob ? "Memory over time, all processes together" : "Memory over time";
  const made = section("chart", title, [whole, readout], plot,
    note("Live is what the program holds, reserved is what the driver has handed over, and " +
      "cached is the part of that in empty slabs. Drag to zoom."));
  return {made, draw};
}
