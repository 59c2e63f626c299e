// Draws the charts that web_chart.py describes. Long series are thinned again at every zoom.
// Names and legends are the page's own text, above each panel, so that any length of them wraps.
"use strict";

const BUCKETS = 1200, PIXELS_A_MARK = 7;
const PIXELS_AN_INCH = 100, LEFT = 52, RIGHT = 34, FOOT = 28, CELL_LABEL = 18;
const PAGE = 760; // What a printed page leaves for the panels of one chart
const TOUCH = matchMedia("(pointer: coarse)").matches;
const STYLES = {
  line: {},
  dashed: { line: { dash: "6px,4px" } },
  steps: { line: { shape: "hv" } },
  dots: { mode: "markers", sign: "●", marker: { size: 5 } },
  crosses: { mode: "markers", sign: "×", marker: { symbol: "x-thin-open", size: 9, line: { width: 2 } } },
  rings: { mode: "markers", sign: "○", marker: { symbol: "circle-open", size: 9, line: { width: 2 } } },
};

// Plotly reads tags in its labels, and fields in its hovers.
const asText = (text) => text.replace(/[&<>%]/g, (sign) => `&#${sign.charCodeAt(0)};`);
const numbered = (i) => (i ? i + 1 : "");

function child(parent, tag, className, text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

function unpacked(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Float32Array(bytes.buffer);
}

// The ends of the range, and the least and the greatest of each `size` samples between them.
function visible(series, [from, to] = [-Infinity, Infinity]) {
  if (!series.even) return { x: series.x, y: series.y, size: 1 };
  const [start, step] = series.x, values = (series.values ??= unpacked(series.y.float32));
  const within = (index) => Math.min(Math.max(index, 0), values.length - 1);
  const first = within(Math.floor((from - start) / step));
  const last = within(Math.ceil((to - start) / step));
  const size = last - first > 2 * BUCKETS ? Math.ceil((last - first) / BUCKETS) : 1, kept = new Set([first]);
  for (let left = first; left < last; left += size) {
    let least = left, most = left;
    for (let i = left + 1; i < Math.min(left + size, last); i++) {
      if (values[i] < values[least] || Number.isNaN(values[least])) least = i;
      if (values[i] > values[most] || Number.isNaN(values[most])) most = i;
    }
    kept.add(Math.min(least, most)).add(Math.max(least, most));
  }
  const at = [...kept.add(last)], samples = Math.max(size, series.merged > 1 ? 2 : 1) * series.merged;
  return { x: at.map((i) => start + i * step), y: at.map((i) => values[i] + series.y.offset), size: Math.round(samples) };
}

// Enough digits to tell `step` apart, by default a thousandth of the range, and no exponent for a count.
function format(values, step) {
  const known = values.filter(Number.isFinite), low = Math.min(...known), high = Math.max(...known);
  const largest = Math.max(-low, high, 1e-300), power = (value) => Math.floor(Math.log10(value));
  const digits = 1 + power(largest) - power(step || (high - low || largest) / 1000);
  return `.${Math.min(Math.max(digits || 0, power(largest) + 1, 3), 14)}~g`;
}

// What changes with the zoom
function shown({ series, panel, chart }, range, width) {
  const { x, y, size } = visible(series, range), { mode = "lines" } = STYLES[series.style];
  const marked = series.even && size === 1 && x.length * PIXELS_A_MARK < width;
  const value = (axis, { unit, log }, text) => `%{${axis}:${log ? ".4~g" : text}} ${asText(unit)}`.trim();
  const lines = [
    `${asText(series.name || panel.name)}: ${value("y", panel, format(y))}`,
    `${asText(chart.name)}: ${value("x", chart, format(x, series.even && series.x[1] / 10))}`,
  ];
  return { x, y, size, mode: marked ? "lines+markers" : mode, hovertemplate: `${lines.join("<br>")}<extra></extra>` };
}

function seriesTrace(curve, width) {
  const { series } = curve, { line, marker } = STYLES[series.style], { size, ...data } = shown(curve, undefined, width);
  return {
    ...data,
    name: asText(series.name),
    line: { color: series.colour, width: 1.3 * series.width, ...line },
    marker: { color: series.colour, size: 5, ...marker },
    ...(series.guide && { hoverinfo: "skip", hovertemplate: undefined }),
  };
}

function cellTraces(panel) {
  return panel.cells.map(({ x: [left, right], y: [low, high], value, label, colour }) => ({
    x: [left, right, right, left, left],
    y: [low, low, high, high, low],
    mode: "lines",
    fill: "toself",
    fillcolor: colour,
    line: { color: "white", width: 1.2 },
    hoveron: "fills",
    hoverinfo: "text",
    text: `region ${label}` + (value === null ? "" : `<br>${asText(panel.cell_label)}: ${value.toPrecision(3)}`),
  }));
}

// Each region's number, moved along a sliver until it covers no other.
function cellLabels(plot, panel, i) {
  const across = plot._fullLayout.xaxis, up = plot._fullLayout[`yaxis${numbered(i)}`], taken = [];
  const extent = (axis, ends) => ends.map((end) => Math.min(Math.max(axis.l2p(end), 0), axis._length));
  const inside = (axis, pixel) => Math.min(Math.max(pixel, CELL_LABEL / 2), axis._length - CELL_LABEL / 2);
  return panel.cells.flatMap((cell) => {
    const [left, right] = extent(across, cell.x), [bottom, top] = extent(up, cell.y);
    if (left === right || top === bottom) return [];
    const wide = right - left > bottom - top;
    for (const share of [0.5, 0.4, 0.6, 0.3, 0.7, 0.2, 0.8, 0.1, 0.9]) {
      const x = inside(across, left + (right - left) * (wide ? share : 0.5));
      const y = inside(up, top + (bottom - top) * (wide ? 0.5 : share));
      if (taken.some(([a, b]) => Math.abs(a - x) < CELL_LABEL + 2 && Math.abs(b - y) < CELL_LABEL)) continue;
      taken.push([x, y]);
      const place = { x: across.p2l(x), y: up.p2l(y), yref: `y${numbered(i)}` };
      return [{ ...place, text: cell.label, showarrow: false, borderpad: 0, bgcolor: "#ffffffd0", font: { size: 11 } }];
    }
    return [];
  });
}

// Plotly lets long numbers on an axis run into each other, or off the edge. Powers of ten go first.
function thinTicks(plot) {
  const labels = [...plot.querySelectorAll("g[class$='tick'] text")], frame = plot.getBoundingClientRect(), kept = [];
  const minor = (label) => plot.layout.xaxis.type === "log" && /^[0.]*[2-9]/.test(label.textContent);
  labels.forEach((label) => (label.style.display = ""));
  const boxes = labels.sort((a, b) => minor(a) - minor(b)).map((label) => label.getBoundingClientRect());
  boxes.forEach((box, i) => {
    const near = (other) => other.left < box.right + 4 && box.left < other.right + 4 && other.top < box.bottom - 2 && box.top < other.bottom - 2;
    if (box.left < frame.left || box.right > frame.right || kept.some(near)) labels[i].style.display = "none";
    else kept.push(box);
  });
}

function axis({ log, limits, unit }) {
  return {
    type: log ? "log" : "linear",
    range: limits && log ? limits.map(Math.log10) : limits,
    gridcolor: "#e9ecef",
    linecolor: "#b4bdc6",
    zeroline: false,
    exponentformat: unit === "s" && !log ? "none" : "e",
    minexponent: 5,
    tickformat: log ? "~g" : "",
    minorloglabels: "none",
    automargin: true,
  };
}

// A panel's name, and a button for each curve that hides it.
function header(holder, panel, toggle) {
  const head = child(holder, "div", "head");
  child(head, "span", "ytitle", panel.label);
  if (panel.cell_label) {
    const { colours, range: [low, high] } = panel.heat, key = child(head, "span", "key", `${panel.cell_label}: ${low}`);
    child(key, "span", "heat").style.background = `linear-gradient(90deg, ${colours})`;
    key.append(high.toPrecision(2));
  }
  for (const [name, series] of new Map(panel.series.filter((each) => each.name).map((each) => [each.name, each]))) {
    const button = child(head, "button", "key"), { sign } = STYLES[series.style];
    child(button, "span", sign ? "sign" : `swatch ${series.style}`, sign).style.color = series.colour;
    child(button, "span", "legendtext", name);
    button.ariaPressed = "true";
    button.onclick = () => toggle(name, (button.ariaPressed = `${button.ariaPressed === "false"}`) === "true");
  }
  return head;
}

// The layout that leaves each header the room that it takes at the present width.
function placed(chart, plot, heads) {
  const room = document.body.classList.contains("printing") ? PAGE : Infinity;
  const free = heads.reduce((left, head) => left - head.offsetHeight, room);
  const inch = Math.min(PIXELS_AN_INCH, free / chart.panels.reduce((sum, panel) => sum + panel.height, 0));
  const tall = chart.panels.map((panel) => panel.height * Math.max(inch, PIXELS_AN_INCH / 3));
  const inner = heads.reduce((sum, head, i) => sum + head.offsetHeight + tall[i], 0);
  const layout = { width: plot.parentNode.clientWidth, height: inner + FOOT };
  let top = 0;
  heads.forEach((head, i) => {
    head.style.top = `${top}px`;
    top += head.offsetHeight + tall[i];
    layout[`yaxis${numbered(i)}.domain`] = [Math.max(0, 1 - top / inner), 1 - (top - tall[i]) / inner];
  });
  return layout;
}

// A picture has no page around it, so there Plotly writes the names.
function download(chart, plot) {
  const layout = structuredClone(plot.layout), named = new Set([""]);
  layout.xaxis.title = { text: asText(chart.label) };
  chart.panels.forEach((panel, i) => (layout[`yaxis${numbered(i)}`].title = { text: asText(panel.label) }));
  const data = plot.data.map((trace) => ({ ...trace, showlegend: named.size < named.add(trace.name ?? "").size }));
  const picture = { format: "png", width: 1100, height: layout.height + 60, filename: chart.title };
  return Plotly.downloadImage({ data, layout: { ...layout, showlegend: true } }, picture);
}

async function draw(figure) {
  const chart = JSON.parse(figure.querySelector("script").textContent);
  const plot = figure.querySelector(".plot"), holder = child(figure, "div", "panels");
  plot.replaceWith(holder);
  holder.append(plot);
  const traces = [], curves = new Map(), width = () => holder.clientWidth - LEFT - RIGHT;
  const layout = {
    margin: { l: LEFT, r: RIGHT, t: 0, b: FOOT },
    font: { family: getComputedStyle(figure).fontFamily, size: 12, color: "#1f2933" },
    modebar: { orientation: "v", bgcolor: "#fff0" },
    dragmode: !TOUCH && "zoom", // A finger scrolls the page, until the magnifier is chosen.
    showlegend: false,
    xaxis: { ...axis(chart), anchor: `y${numbered(chart.panels.length - 1)}`, tickangle: 0 },
  };
  const heads = chart.panels.map((panel, i) => {
    const yaxis = `y${numbered(i)}`;
    layout[`yaxis${numbered(i)}`] = { ...axis(panel), ...(panel.square && { scaleanchor: "x" }) };
    traces.push(...cellTraces(panel).map((trace) => ({ ...trace, yaxis })));
    for (const series of panel.series) {
      curves.set(traces.length, { series, panel, chart });
      traces.push({ ...seriesTrace({ series, panel, chart }, width()), yaxis });
    }
    const own = (name) => [...curves].filter(([, c]) => c.panel === panel && c.series.name === name).map(([at]) => at);
    return header(holder, panel, (name, visible) => Plotly.restyle(plot, { visible }, own(name)));
  });
  child(holder, "div", "xtitle", chart.label);
  const note = child(holder, "div", "thinned");
  for (const [key, value] of Object.entries(placed(chart, plot, heads))) {
    const [name, part] = key.split(".");
    part ? (layout[name][part] = value) : (layout[name] = value);
  }
  const camera = { name: "Save as a picture", icon: Plotly.Icons.camera, click: () => download(chart, plot) };
  await Plotly.newPlot(plot, traces, layout, {
    displaylogo: false,
    displayModeBar: TOUCH || "hover",
    showTips: false,
    modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", camera]],
  });
  const even = [...curves].filter(([, curve]) => curve.series.even);

  function follow(moved) {
    const { autorange, range } = plot.layout.xaxis;
    const parts = even.map(([, curve]) => shown(curve, autorange ? undefined : range, width()));
    const size = Math.max(1, ...parts.map((part) => part.size));
    note.textContent = size > 1 ? `Thinned to the least and the greatest of every ${size} samples.` : "";
    const annotations = chart.panels.flatMap((panel, i) => cellLabels(plot, panel, i));
    if (!moved && !annotations.length) return;
    const changes = parts.length ? ["x", "y", "mode", "hovertemplate"].map((key) => [key, parts.map((part) => part[key])]) : [];
    Plotly.update(plot, Object.fromEntries(changes), { annotations }, even.map(([at]) => at));
  }

  thinTicks(plot);
  plot.on("plotly_afterplot", () => thinTicks(plot));
  follow(false);
  plot.on("plotly_relayout", (change) => {
    if (change.dragmode !== undefined) return;
    follow(true);
    if (TOUCH && plot.layout.dragmode) Plotly.relayout(plot, { dragmode: false });
  });
  return () => {
    if (width() < 50) return;
    const wanted = placed(chart, plot, heads);
    if (wanted.width !== plot.layout.width || wanted.height !== plot.layout.height) Plotly.relayout(plot, wanted);
  };
}

(async () => {
  const fitters = [], fit = () => fitters.forEach((each) => each());
  // A print is laid out after the last script has run, so the plots take its width beforehand.
  const printing = (on) => () => (document.body.classList.toggle("printing", on), fit());
  addEventListener("beforeprint", printing(true));
  addEventListener("afterprint", printing(false));
  addEventListener("resize", fit);
  for (const figure of document.querySelectorAll("figure")) {
    await new Promise((resume) => setTimeout(resume)); // The verdict shows while the plots are drawn.
    fitters.push(await draw(figure));
  }
  fit();
  document.body.dataset.drawn = "all";
})();
