// Charts, drawn at the width that they are shown at. Every axis is logarithmic.

const LABELLED = 30;
const MAX_PANELS = 12;
const MAX_POINTS = 1500;
const CROWDED = 500;
const SHAPES = {
  better: "m0-5.5l5.5 10h-11z",
  worse: "m0 5.5l5.5-10h-11z",
  inconclusive: "m0-5l5 5l-5 5l-5-5z",
  side1: "m-3.5-3.5h7v7h-7z",
  round: "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
};

const short = (value) => String(+value.toPrecision(3));
const inUnits = (units) => (value) => {
  const index = Math.max(0, Math.min(units.length - 1, Math.floor(Math.log10(value) / 3 + 1e-9)));
  return `${short(value / 1000 ** index)} ${units[index]}`;
};
const timeTick = inUnits(["ns", "µs", "ms", "s"]);
const sizeTick = inUnits(["B", "kB", "MB", "GB"]);

// Maps `values` to the pixels from `from` to `to`, with round ticks at least `gap` pixels apart.
function logScale(values, from, to, gap) {
  const ends = values.reduce(([a, b], value) => [Math.min(a, value), Math.max(b, value)], [Infinity, 0]);
  let [low, high] = ends.map(Math.log10);
  const margin = Math.max((high - low) * 0.06, 0.004);
  [low, high] = [low - margin, high + margin];
  const scale = (value) => from + ((Math.log10(value) - low) / (high - low)) * (to - from);
  const candidates = (steps, every = 1) => {
    const ticks = [];
    for (let power = Math.floor(low / every) * every; power <= high; power += every) {
      ticks.push(...steps.map((step) => step * 10 ** power));
    }
    return ticks.filter((tick) => Math.log10(tick) >= low && Math.log10(tick) <= high);
  };
  const evenly = (step) => Array.from({ length: Math.round(9 / step) }, (_, index) => 1 + index * step);
  const roomy = (ticks) => ticks.every((tick, i) => !i || Math.abs(scale(tick) - scale(ticks[i - 1])) >= gap);
  const choices = [
    ...[0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1].map((step) => [evenly(step)]),
    ...[[1, 1.5, 2, 3, 5, 7], [1, 2, 5], [1, 3]].map((steps) => [steps]),
    ...[1, 2, 3, 6, 30].map((every) => [[1], every]),
  ];
  const choice = choices.find((each) => roomy(candidates(...each)));
  return Object.assign(scale, { ticks: choice ? candidates(...choice) : [], low: 10 ** low, high: 10 ** high });
}

const picture = (width, height, label, ...children) =>
  svg("svg", { width, height, role: "group", "aria-label": label }, children);
const text = (x, y, anchor, content, kind) => svg("text", { x, y, "text-anchor": anchor, class: kind }, content);
const path = (kind, d) => svg("path", { class: kind, d });
const mark = (kind, x, y) => path(`mark ${kind}`, `M${x} ${y}${SHAPES[kind] ?? SHAPES.round}`);
// The table leads to the same cases, so the keyboard is spared a stop at every point.
const point = (row, tip, ...children) =>
  svg("a", { href: caseAddress(row), tabindex: -1 }, svg("title", {}, `${cut(row.name, 200)}\n${tip}`), children);
const xAxis = (x, top, bottom, format) =>
  x.ticks.map((tick) => [path("grid", `M${x(tick)} ${top}V${bottom}`), text(x(tick), bottom + 15, "middle", format(tick))]);
const yAxis = (y, left, right, format) =>
  y.ticks.map((tick) => [path("grid", `M${left} ${y(tick)}H${right}`), text(left - 6, y(tick) + 4, "end", format(tick))]);
const sidesKey = (pair) =>
  el("p", { class: "legend" }, data.pairs[pair].map((name, side) =>
    el("span", { class: `tone side${side}` }, side ? "□ " : "● ", cut(name, 30))));

function card(id, title, note, ...children) {
  return el("section", { id, class: "card" }, el("h2", {}, title), el("p", { class: "note" }, note), children);
}

function ratioChart(rows, metric, width) {
  const rated = rows.filter((row) => row[metric].ratio[0]).sort((a, b) => b[metric].ratio[0] - a[metric].ratio[0]);
  if (!rated.length) return null;
  const many = rated.length > LABELLED;
  const lines = many ? [...rated.slice(0, LABELLED / 2), null, ...rated.slice(-LABELLED / 2)] : rated;
  const narrow = width < 640;
  const [left, right] = narrow ? [8, width - 8] : [Math.min(360, width * 0.36), width - 110];
  const [step, top] = [narrow ? 36 : 21, many ? 92 : 22];
  const bottom = top + lines.length * step;
  const values = lines.flatMap((row) => (row ? row[metric].ratio.filter(Boolean) : []));
  const x = logScale([0.8, 1.25, ...values], left, right, 44);

  const line = (row, index) => {
    const y = top + (index + 1) * step - 10;
    if (!row) return text(x(1) + 8, y + 4, "start", t("… and {count} between", { count: count(rated.length - LABELLED) }));
    const { ratio: [value, low, high], outcome, text: words } = row[metric];
    const name = `${cut(row.name, (narrow ? width - 180 : left - 75) / 6.8)} · ${data.terms[row.direction]}`;
    return point(
      row,
      `${words[2]} (${words[3]})`,
      narrow ? text(left, y - 10, "start", name, "label") : text(left - 10, y + 4, "end", name, "label"),
      low && high ? path(`line ${outcome}`, `M${x(low)} ${y - 4}v8m0-4H${x(high)}m0-4v8`) : null,
      mark(outcome, x(value), y),
      text(width, narrow ? y - 10 : y + 4, "end", words[4]),
    );
  };
  const histogram = () => {
    const bins = groupBy(rated, (row) => Math.round((x(row[metric].ratio[0]) - x(1)) / 8));
    const tallest = Math.max(...bins.map((bin) => bin.length));
    return bins.map((bin) => {
      const at = x(1) + Math.round((x(bin[0][metric].ratio[0]) - x(1)) / 8) * 8;
      const height = Math.max(2, (60 * bin.length) / tallest);
      const bar = { class: "mark equal", x: at - 3.5, y: top - 8 - height, width: 7, height };
      return svg("rect", bar, svg("title", {}, count(bin.length)));
    });
  };
  const [subject, baseline] = data.pairs[rated[0].pair];
  const title = t("{subject} against {baseline}", { subject, baseline });
  return card(
    null,
    [`${t("Ratios")}: ${title} `, el("span", { class: "quiet" }, data.terms[metric])],
    [
      t("Lines are 95% intervals, and the band is within 5% of equal."),
      many && ` ${t("The bars count all {count} rows.", { count: count(rated.length) })}`,
    ],
    picture(
      width, bottom + 22, t("Ratios"),
      svg("rect", { class: "band", x: x(0.95), y: 18, width: x(1.05) - x(0.95), height: bottom - 18 }),
      xAxis(x, 18, bottom, short),
      path("axis", `M${x(1)} 18V${bottom}`),
      text(left, 12, "start", `← ${t("{side} is faster", { side: cut(subject, 14) })}`),
      text(right, 12, "end", `${t("{side} is faster", { side: cut(baseline, 14) })} →`),
      many && histogram(),
      lines.map(line),
    ),
  );
}

// The width of one of several charts in a row, as the style sheet lays them out.
function panelWidth(width, least, panels = Infinity) {
  const columns = Math.max(1, Math.min(panels, Math.floor((width + 36) / (least + 36))));
  return (width - 36 * (columns - 1)) / columns;
}

function plot(width, height, xs, ys, formats, caption, draw) {
  const [left, right, top, bottom] = [58, width - 14, 8, height - 38];
  const [x, y] = [logScale(xs, left, right, 58), logScale(ys, bottom, top, 26)];
  return picture(
    width, height, caption,
    xAxis(x, top, bottom, formats[0]),
    yAxis(y, left, right, formats[1]),
    path("axis", `M${left} ${top}V${bottom}H${right}`),
    text((left + right) / 2, height - 4, "middle", caption),
    draw(x, y),
  );
}

function sweepCharts(rows, metric, width) {
  const stem = (row) => row.name.split("[")[0];
  const swept = rows.filter((row) => row.name.includes("[") && row.bytes > 0 && row[metric].ns.some(Boolean));
  const sweeps = groupBy(swept, (row) => JSON.stringify([stem(row), row.op, row.dtype, row.direction, row.device, row.pair]))
    .filter((sweep) => new Set(sweep.map((row) => row.bytes)).size > 1);
  if (!sweeps.length) return null;
  const panel = (sweep) => {
    sweep.sort((a, b) => a.bytes - b.bytes);
    const sizes = sweep.map((row) => row.bytes);
    const times = sweep.flatMap((row) => row[metric].ns.filter(Boolean));
    // Where a second parameter varies too, a line would join points that do not belong together.
    const joined = new Set(sizes).size === sizes.length;
    const series = (x, y) => [1, 0].map((side) => {
      const timed = sweep.filter((row) => row[metric].ns[side]);
      const at = (row) => [x(row.bytes), y(row[metric].ns[side])];
      return [
        joined && timed.length > 1 && path(`line curve side${side}`, `M${timed.map(at).join("L")}`),
        timed.map((row) => point(row, row[metric].text[side], mark(`side${side}`, ...at(row)))),
      ];
    });
    const [first] = sweep;
    return el("div", {},
      el("h3", {}, cut(stem(first), 60), " ", el("span", { class: "quiet" }, `${data.terms[first.direction]} ${first.dtype}`)),
      sidesKey(first.pair),
      plot(panelWidth(width, 330), 210, sizes, times, [sizeTick, timeTick], t("Size of the inputs"), series));
  };
  const more = sweeps.length > MAX_PANELS && ` ${t("Filter to see the other {count}.", { count: count(sweeps.length - MAX_PANELS) })}`;
  return card("sweeps", [t("Time against size"), " ", el("span", { class: "quiet" }, data.terms[metric])], more,
    el("div", { class: "columns" }, sweeps.slice(0, MAX_PANELS).map(panel)));
}

function rooflines(rows, width) {
  const roofed = rows.filter((row) => {
    const machine = data.machines[row.machine];
    return machine?.gbs > 0 && machine.gflops[row.dtype] > 0 && row.roof.some(Boolean);
  });
  const groups = groupBy(roofed, (row) => `${row.machine} ${row.dtype} ${row.pair}`).slice(0, MAX_PANELS / 2);
  if (!groups.length) return null;
  const panel = (group) => {
    const [first] = group;
    const { gbs, gflops: { [first.dtype]: peak }, name } = data.machines[first.machine];
    const stride = Math.ceil(group.length / (MAX_POINTS / groups.length));
    const drawn = group.filter((_, index) => index % stride === 0);
    const points = drawn.flatMap((row) => row.roof.filter(Boolean));
    const ridge = peak / gbs;
    const xs = [ridge / 4, ridge * 4, ...points.map(([intensity]) => intensity)];
    const ys = [peak * 1.5, (Math.min(...xs) * gbs) / 2, ...points.map(([, rate]) => rate)];
    const draw = (x, y) => {
      const start = Math.max(x.low, y.low / gbs);
      return [
        path("roof", `M${x(start)} ${y(start * gbs)}L${x(ridge)} ${y(peak)}H${x(x.high)}`),
        [1, 0].map((side) => drawn.filter((row) => row.roof[side]).map((row) => {
          const [intensity, rate] = row.roof[side];
          return point(row, `${short(rate)} GFLOP/s`, mark(`side${side}`, x(intensity), y(rate)));
        })),
      ];
    };
    return el("div", { class: roofed.length > CROWDED ? "crowded" : null },
      el("h3", {}, first.dtype, " ", el("span", { class: "quiet" }, `${short(peak)} GFLOP/s, ${short(gbs)} GB/s · ${name}`)),
      sidesKey(first.pair),
      stride > 1 && el("p", { class: "note" }, t("One row in {count} is drawn.", { count: stride })),
      plot(panelWidth(width, 420, groups.length), 320, xs, ys, [short, short], t("GFLOP/s against operations per byte"), draw));
  };
  return card("roofline", t("Roofline"),
    t("The line is the best that this machine reached in a large matmul and a large addition. A case that fits in a cache can pass it."),
    el("div", { class: "columns wide" }, groups.map(panel)));
}

function sampleChart(names, samples, label, width) {
  const [left, step] = [Math.min(110, width / 4), 34];
  const bottom = names.length * step;
  const x = logScale(samples.flat(), left, width - 24, 64);
  const strip = (values, side) => {
    const y = (side + 0.5) * step;
    const quantile = (share) => {
      const place = share * (values.length - 1);
      return x((values[Math.floor(place)] + values[Math.ceil(place)]) / 2);
    };
    return values.length > 0 && [
      svg("rect", { class: `box side${side}`, x: quantile(0.25), y: y - 13, width: quantile(0.75) - quantile(0.25), height: 26 }),
      values.map((value, index) => mark(`side${side}`, x(value), y + ((index * 7) % 5) * 4 - 8)),
      path(`line side${side}`, `M${quantile(0.5)} ${y - 15}v30`),
    ];
  };
  return picture(width, bottom + 22, label, xAxis(x, 0, bottom, timeTick),
    names.map((name, side) => text(0, (side + 0.5) * step + 4, "start", cut(name, left / 7), "label")), samples.map(strip));
}

function drawCharts(rows, metric) {
  const style = getComputedStyle(byId("cases"));
  const width = byId("cases").clientWidth - parseFloat(style.paddingLeft) - parseFloat(style.paddingRight);
  const charts = metric && width > 0 ? [
    ...groupBy(rows, (row) => row.pair).map((group) => ratioChart(group, metric, width)),
    sweepCharts(rows, metric, width),
    rooflines(rows, width),
  ] : [];
  byId("charts").replaceChildren(...charts.filter(Boolean));
}
