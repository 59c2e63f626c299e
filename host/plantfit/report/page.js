// Draws the charts that web_chart.py describes. Long series are thinned again at every zoom.
"use strict";

const BUCKETS = 1200;
const PIXELS_AN_INCH = 100, LEGEND = 30, GAP = 14, FOOT = 46;
const STYLES = {
  line: {},
  dashed: { line: { dash: "6px,4px" } },
  steps: { line: { shape: "hv" } },
  dots: { mode: "markers", marker: { size: 5 } },
  crosses: { mode: "markers", marker: { symbol: "x-thin-open", size: 9, line: { width: 2 } } },
  rings: { mode: "markers", marker: { symbol: "circle-open", size: 9, line: { width: 2 } } },
};

// Plotly reads tags in its labels.
const asText = (text) => text.replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`);

function unpacked(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Float32Array(bytes.buffer);
}

// The ends of the range, and the least and the greatest sample of each bucket between them.
function visible(series, [from, to] = [-Infinity, Infinity]) {
  if (!series.even) return series;
  const [start, step] = series.x, values = (series.values ??= unpacked(series.y.float32));
  const within = (index) => Math.min(Math.max(index, 0), values.length - 1);
  const first = within(Math.floor((from - start) / step));
  const last = within(Math.ceil((to - start) / step));
  const size = Math.ceil((last - first) / BUCKETS), kept = new Set([first]);
  for (let left = first; left < last; left += size) {
    let least = left, most = left;
    for (let i = left + 1; i < Math.min(left + size, last); i++) {
      if (values[i] < values[least] || Number.isNaN(values[least])) least = i;
      if (values[i] > values[most] || Number.isNaN(values[most])) most = i;
    }
    kept.add(Math.min(least, most)).add(Math.max(least, most));
  }
  const at = [...kept.add(last)];
  return { x: at.map((i) => start + i * step), y: at.map((i) => values[i] + series.y.offset) };
}

function seriesTrace(series, showlegend) {
  const { mode = "lines", line, marker } = STYLES[series.style], { x, y } = visible(series);
  return {
    x, y, mode, showlegend,
    name: asText(series.name),
    legendgroup: series.name,
    line: { color: series.colour, width: 1.3 * series.width, ...line },
    marker: { color: series.colour, ...marker },
    hoverinfo: series.name ? "x+y+name" : "x+y",
  };
}

function cellTraces(panel) {
  const cells = panel.cells.map(({ x: [left, right], y: [low, high], value, label, colour }) => ({
    x: [left, right, right, left, left],
    y: [low, low, high, high, low],
    mode: "lines",
    fill: "toself",
    fillcolor: colour,
    line: { color: "#7b8794", width: 0.7 },
    hoveron: "fills",
    hoverinfo: "text",
    text: `region ${label}` + (value === null ? "" : `: ${value.toPrecision(3)}`),
    showlegend: false,
  }));
  if (!panel.cell_label) return cells;
  const { colours, range: [cmin, cmax] } = panel.heat;
  const title = { text: asText(panel.cell_label), side: "right" };
  const marker = {
    color: [cmin], cmin, cmax,
    colorscale: colours.map((colour, i) => [i / (colours.length - 1), colour]),
    colorbar: { title, thickness: 12, len: 0.72, y: 0, yanchor: "bottom", outlinewidth: 0, exponentformat: "e" },
  };
  return [...cells, { x: [null], y: [null], mode: "markers", marker, showlegend: false }];
}

function axis({ label, log, limits }) {
  return {
    title: { text: asText(label), standoff: 8 },
    type: log ? "log" : "linear",
    range: limits && log ? limits.map(Math.log10) : limits,
    gridcolor: "#e9ecef",
    linecolor: "#b4bdc6",
    zeroline: false,
    exponentformat: "e",
    minexponent: 5,
    tickformat: log ? "~g" : "",
    minorloglabels: "none",
    hoverformat: ".8~g",
    automargin: true,
  };
}

async function draw(figure) {
  const chart = JSON.parse(figure.querySelector("script").textContent);
  const plot = figure.querySelector(".plot");
  const room = (panel) => (panel.series.some((series) => series.name) ? LEGEND : GAP);
  const tall = (panel) => panel.height * PIXELS_AN_INCH;
  const inner = chart.panels.reduce((sum, panel) => sum + room(panel) + tall(panel), 0);
  const layout = {
    height: inner + FOOT,
    margin: { l: 88, r: 30, t: 0, b: FOOT },
    font: { family: getComputedStyle(figure).fontFamily, size: 12, color: "#1f2933" },
    hoverlabel: { namelength: -1 },
    modebar: { orientation: "v" },
  };
  const traces = [], thinned = new Map();
  let top = inner;
  chart.panels.forEach((panel, i) => {
    const n = i ? i + 1 : "", place = { yaxis: `y${n}`, legend: `legend${n}` }, named = new Set([""]);
    top -= room(panel);
    const domain = [Math.max(0, top - tall(panel)) / inner, top / inner];
    top -= tall(panel);
    layout.xaxis = { ...axis(chart), anchor: `y${n}` };
    layout[`yaxis${n}`] = { ...axis(panel), domain, ...(panel.square && { scaleanchor: "x" }) };
    layout[`legend${n}`] = { orientation: "h", x: 0, y: domain[1], yanchor: "bottom", bgcolor: "#fff0" };
    traces.push(...cellTraces(panel).map((trace) => ({ ...trace, ...place })));
    for (const series of panel.series) {
      if (series.even) thinned.set(traces.length, series);
      traces.push({ ...seriesTrace(series, !named.has(series.name)), ...place });
      named.add(series.name);
    }
  });
  plot.style.height = `${layout.height}px`;
  await Plotly.newPlot(plot, traces, { ...layout, showlegend: true }, {
    responsive: true,
    displaylogo: false,
    showTips: false,
    modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]],
  });
  if (!thinned.size) return;
  plot.on("plotly_relayout", () => {
    const { autorange, range } = plot.layout.xaxis;
    const parts = [...thinned.values()].map((series) => visible(series, autorange ? undefined : range));
    Plotly.restyle(plot, { x: parts.map((p) => p.x), y: parts.map((p) => p.y) }, [...thinned.keys()]);
  });
}

(async () => {
  for (const figure of document.querySelectorAll("figure")) {
    await new Promise((resume) => setTimeout(resume)); // The verdict shows while the plots are drawn.
    await draw(figure);
  }
  document.body.dataset.drawn = "all";
})();
