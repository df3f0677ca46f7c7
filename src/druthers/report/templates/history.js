// Draws the history of any item, and of a second beside it. Labels are only ever set as text.
{
  const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [360, 220, 38, 352, 8, 198];
  const picker = document.getElementById("picker");
  const [chart, legend] = ["svg", "ul"].map((part) => picker.querySelector(part));
  const fields = [...picker.querySelectorAll("select")];
  const { times, dates, paths } = JSON.parse(picker.querySelector("script").textContent);
  const byLabel = new Map(paths.map(([label, start, elo, margin]) => [label, { label, start, elo, margin }]));
  const defaults = [paths[0][0], ""];

  function draw(tag, attributes, text = "") {
    const own = chart.appendChild(document.createElementNS(chart.namespaceURI, tag));
    for (const [name, value] of Object.entries(attributes)) own.setAttribute(name, value);
    own.textContent = text;
  }

  function show() {
    const shown = fields.map(({ value }) => byLabel.get(value)).filter(Boolean);
    const ends = shown.flatMap(({ elo, margin }) => elo.flatMap((own, at) => [own - margin[at], own + margin[at]]));
    const [least, most] = [Math.min(990, ...ends), Math.max(1010, ...ends)];
    const step = [10, 20, 50, 100, 200, 500, 1000].find((own) => (most - least) / own < 6) ?? most - least;
    const [low, high] = [Math.floor(least / step) * step, Math.ceil(most / step) * step];
    const x = (at) => LEFT + ((RIGHT - LEFT) * (times[at] - times[0])) / (times.at(-1) - times[0]);
    const y = (elo) => BOTTOM - ((BOTTOM - TOP) * (elo - low)) / (high - low);
    chart.replaceChildren();
    for (let elo = low; elo <= high; elo += step) {
      draw("path", { d: `M${LEFT} ${y(elo)}H${RIGHT}`, class: "grid" });
      draw("text", { x: LEFT - 4, y: y(elo) + 4, "text-anchor": "end" }, elo);
    }
    const middle = times.findIndex((_, at) => x(at) >= (LEFT + RIGHT) / 2);
    const ticks = [[0, "start"], [middle, "middle"], [times.length - 1, "end"]];
    for (const [at, anchor] of ticks.filter(([at, anchor]) => anchor !== "middle" || x(at) < 0.7 * RIGHT)) {
      draw("path", { d: `M${x(at)} ${TOP}V${BOTTOM + 4}`, class: "grid" });
      draw("text", { x: x(at), y: HEIGHT - 5, "text-anchor": anchor }, dates[at].slice(0, 16));
    }
    const lines = shown.map(({ label, start, elo, margin }, which) => {
      const points = (side) => elo.map((own, at) => `${x(start + at)},${y(own + side * margin[at])}`);
      draw("polygon", { points: [...points(1), ...points(-1).reverse()].join(" "), class: `path${which}` });
      draw("polyline", { points: [points(0)[0], ...points(0)].join(" "), class: `path${which}` });
      const point = (at) => `${elo.at(at)} ± ${margin.at(at)} at ${dates[start + at]}`;
      const text = `: ${point(elo.length - 1)}; highest ${point(elo.indexOf(Math.max(...elo)))}`;
      const line = Object.assign(document.createElement("li"), { className: `path${which}` });
      line.append(Object.assign(document.createElement("bdi"), { textContent: label }), text);
      return line;
    });
    legend.replaceChildren(...lines);
  }

  const labels = [...byLabel.keys()].sort(new Intl.Collator("en", { numeric: true }).compare);
  for (const field of fields) for (const label of labels) field.append(new Option(label, label));
  chart.setAttribute("viewBox", `0 0 ${WIDTH} ${HEIGHT}`);
  picker.addEventListener("change", () => {
    show();
    address.save();
  });

  // An item's name leads here from the ranking, and from what a search finds.
  for (const cell of document.querySelectorAll(".searched td.text, .swings td.text")) {
    const name = cell.firstChild;
    if (byLabel.has(name?.data)) cell.insertBefore(Object.assign(document.createElement("a"), { href: "#picker" }), name).append(name);
  }
  document.addEventListener("click", ({ target }) => {
    if (!target.matches("a[href='#picker']")) return;
    fields[0].value = target.textContent;
    show();
    setTimeout(address.save); // once the link has been followed
  });

  picker.hidden = false;
  address.keep(
    picker,
    () => fields.flatMap(({ name, value }, at) => (value === defaults[at] ? [] : [[name, value]])),
    (state) => {
      fields.forEach((field, at) => (field.value = byLabel.has(state.get(field.name)) ? state.get(field.name) : defaults[at]));
      show();
    },
  );
}
