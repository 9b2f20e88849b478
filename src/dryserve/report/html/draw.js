"use strict";

// The mode bar links to Plotly's servers, and dragging would trap a finger that scrolls.
const CONFIG = { displayModeBar: false, responsive: true, showTips: false };
const INK = "#1c2530";
const MUTED = "#5b6775";
const AXIS = {
  automargin: true,
  fixedrange: true,
  gridcolor: "#edf0f3",
  linecolor: "#c5ccd4",
  showline: true,
  tickfont: { color: MUTED },
  title: { font: { color: MUTED, size: 12 }, standoff: 8 },
  zeroline: false,
};
const LOOK = {
  dragmode: false,
  font: { color: INK, family: getComputedStyle(document.body).fontFamily, size: 12 },
  hoverlabel: { align: "left", bgcolor: "#fff", bordercolor: MUTED, font: { color: INK } },
  hovermode: "closest",
  legend: { orientation: "h", traceorder: "normal", x: 0, y: 1.01, yanchor: "bottom" },
  margin: { b: 40, l: 50, r: 14, t: 28 },
  xaxis: AXIS,
  yaxis: AXIS,
};
const SIDES = [[-1, 0], [1, 0], [0, -1], [0, 1]];
const CORNERS = [[-0.8, 1], [0.8, 1], [-0.8, -1], [0.8, -1]];

function overlap(a, b) {
  return a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
}

function inside(box, frame) {
  const across = box.left >= frame.left && box.right <= frame.right;
  return across && box.top >= frame.top && box.bottom <= frame.bottom;
}

// Each stretch of a line that only runs level or upright, as the frontier does.
function stepsOf(path) {
  const corner = new DOMPoint();
  const corners = [...path.getAttribute("d").matchAll(/([MHV])([-\d.]+),?([-\d.]*)/g)].map(
    ([, move, first, second]) => {
      corner[move === "V" ? "y" : "x"] = Number(first);
      if (move === "M") corner.y = Number(second);
      return corner.matrixTransform(path.getScreenCTM());
    },
  );
  return corners.slice(1).map((to, i) => {
    const from = corners[i];
    return new DOMRect(from.x, from.y, to.x - from.x, to.y - from.y);
  });
}

// Only the browser knows how wide a label is. A point that has no room for one tells on hover.
function placeLabels(plot) {
  const labels = plot.querySelectorAll(".textpoint text");
  if (!labels.length) return;
  const boxes = (selector) =>
    [...plot.querySelectorAll(selector)].map((node) => node.getBoundingClientRect());
  const [frame] = boxes(".nsewdrag");
  // Widened, so that no label seems to belong to a neighbour.
  const points = boxes(".point").map((b) => new DOMRect(b.x - 10, b.y, b.width + 20, b.height));
  const taken = [
    ...boxes(".annotation-text, .layer-above .shapelayer path"),
    ...[...plot.querySelectorAll(".js-line")].flatMap(stepsOf),
  ];
  for (const label of labels) {
    label.removeAttribute("transform");
    const { x, y, width, height } = label.getBoundingClientRect();
    const isOwn = (b) =>
      Math.hypot(b.x - x + (b.width - width) / 2, b.y - y + (b.height - height) / 2) < 3;
    const obstacles = [...taken, ...points.filter((box) => !isOwn(box))];
    const isChosen = label.querySelector("tspan") !== null; // It is bold, and on a large star.
    const gap = isChosen ? 13 : 7;
    const isFree = (box) => inside(box, frame) && !obstacles.some((other) => overlap(box, other));
    const moved = ([dx, dy]) => new DOMRect(x + dx, y + dy, width, height);
    const place = (isChosen ? [...SIDES, ...CORNERS] : SIDES)
      .map(([i, j]) => [i * (width / 2 + gap), j * (height / 2 + gap)])
      .find((shift) => isFree(moved(shift)));
    label.style.visibility = place ? "visible" : "hidden";
    if (place) {
      label.setAttribute("transform", `translate(${place})`);
      taken.push(moved(place));
    }
  }
}

function makeScalable(plot) {
  for (const svg of plot.querySelectorAll(".main-svg")) {
    const [width, height] = [svg.getAttribute("width"), svg.getAttribute("height")];
    svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    plot.style.setProperty("--shape", `${width} / ${height}`);
  }
}

async function draw(plot) {
  const { data, layout } = JSON.parse(plot.nextElementSibling.textContent);
  await Plotly.newPlot(plot, data, { ...layout, template: { layout: LOOK } }, CONFIG);
  const finish = () => {
    placeLabels(plot);
    makeScalable(plot);
  };
  plot.on("plotly_afterplot", finish);
  finish();
}

Promise.all([...document.querySelectorAll(".plot")].map(draw)).then(() => {
  document.body.dataset.drawn = "true";
});
