
const { runs, sections, settings } = JSON.parse(document.getElementById("data").textContent);
const comparing = runs.length > 1;

function section(title, ...content) {
  return element("section", "", element("h2", "", title), ...content);
}

function runKey(number, text = runs[number].label) {
  return coloured(element("span", "key", text), number);
}

function findingBox({ title, evidence, advice, tone = "warning" }) {
  const words = advice.split(/(--[\w=-]+)/).map((part, index) => (index % 2 ? element("code", "", part) : part));
  const action = element("p", "", element("b", "", "What to do: "), ...words);
  return element("div", `finding ${tone}`, element("h3", "", title), element("p", "", evidence), action);
}

function warningList(warnings) {
  const items = warnings.map((text) => element("li", "", text));
  return element("div", "finding warning", element("h3", "", "Warnings in the log"), element("ul", "", ...items));
}

function factList(facts) {
  const items = facts.map(([name, value]) => element("div", "", element("dt", "", name), element("dd", "", value)));
  return element("dl", "facts", ...items);
}

function commandBoxes(commands) {
  const boxes = commands.map(([purpose, command]) =>
    element("div", "", element("p", "quiet", purpose), element("code", "command", command)),
  );
  return boxes.length ? [...boxes, element("p", "quiet", "Commands run in this page's folder.")] : [];
}

function bestBox(run) {
  const { best, commands } = run;
  const words = element("div", "stack", factList(best.facts), element("p", "quiet", best.file), ...commandBoxes(commands));
  const { show, node } = figure(run, "Best");
  if (best.grid) show(best.grid);
  return element("div", "pictures best", words, best.grid && node);
}

function runCard(run, number) {
  const filled = coloured(element("div"), number);
  filled.style.width = `${100 * run.done}%`;
  const name = run.name.startsWith(run.label) ? run.name : `${run.label}: ${run.name}`;
  return element(
    "div",
    "card stack run",
    comparing && element("h3", "", runKey(number, name)),
    run.description && element("p", "description", run.description),
    run.summary && findingBox({ ...run.summary, tone: run.summary.is_ruined ? "warning" : "calm" }),
    run.best && bestBox(run),
    factList(run.facts),
    run.done !== null && element("div", "bar", filled),
    ...run.findings.map(findingBox),
    run.warnings.length > 0 && warningList(run.warnings),
    ...(run.best ? [] : commandBoxes(run.commands)),
  );
}

function addressOf(run, name) {
  return `${run.link}/${name}`;
}

// Real pictures are never in the page. It shows them from the run's folder, where that is at hand.
function figure(run, heading) {
  const [image, link] = [element("img"), element("a")];
  const frame = element("div", "frame", image);
  const missing = element("p", "quiet", "This grid holds training pictures, so it stays in the run's folder.");
  image.addEventListener("load", () => image.classList.toggle("enlarged", image.naturalWidth * 1.5 < image.width));
  for (const event of ["load", "error"]) {
    image.addEventListener(event, () => ([frame.hidden, missing.hidden] = [event === "error", event === "load"]));
  }
  missing.hidden = true;
  const show = ({ name, picture, width, corner }) => {
    link.href = addressOf(run, name);
    link.textContent = image.alt = name;
    image.src = picture ?? link.href;
    image.style.width = picture ? "100%" : `${(100 * width) / corner[0]}%`;
    frame.style.setProperty("--ratio", corner[0] / corner[1]);
  };
  const caption = element("figcaption", "", element("b", "", heading), " · ", link);
  return { show, node: element("figure", "", caption, frame, missing) };
}

function fullSize() {
  const choices = runs.flatMap((run) =>
    run.files.map((name) => new Option(comparing ? `${run.label}: ${name}` : name, addressOf(run, name))),
  );
  if (!choices.length) return null;
  const [menu, pane] = [element("select", "", new Option("Choose a grid", "")), element("div", "scroll whole")];
  for (const choice of choices) menu.append(choice);
  menu.addEventListener("change", () => {
    const image = Object.assign(element("img"), { alt: menu.selectedOptions[0].text });
    image.addEventListener("error", () => image.replaceWith("This needs the run's folder beside the page."));
    pane.replaceChildren(...(menu.value ? [Object.assign(image, { src: menu.value })] : []));
  });
  return element("div", "stack", element("label", "quiet", "Any snapshot's grid, whole and at full size: ", menu), pane);
}

// The untrained grid shares 0 kimg with the grid after the first step, and comes before it.
function stopOf(grid) {
  return grid.name === "fakes_init.png" ? -1 : grid.kimg;
}

function pictures() {
  const stops = [...new Set(runs.flatMap((run) => run.fakes.map(stopOf)))].sort((a, b) => a - b);
  const generated = runs
    .flatMap((run, number) => [
      { grids: run.fakes, ...figure(run, comparing ? runKey(number) : "Generated") },
      { grids: run.held_out, ...figure(run, comparing ? runKey(number, `${run.label}, held out`) : "Held out") },
    ])
    .filter(({ grids }) => grids.length);
  const reals = runs
    .filter((run, number) => run.reals && runs.findIndex((other) => other.reals?.stamp === run.reals.stamp) === number)
    .map((run) => {
      const { show, node } = figure(run, comparing ? `Real, ${run.label}` : "Real");
      show(run.reals);
      return node;
    });

  if (!stops.length && !reals.length) return null;

  const [slider, position] = [element("input"), element("output")];
  Object.assign(slider, { type: "range", max: stops.length - 1, ariaLabel: "Training progress" });
  slider.value = slider.max;
  const update = () => {
    const stop = stops[slider.value];
    position.textContent = slider.ariaValueText = stop < 0 ? "at the start" : `${stop} kimg`;
    for (const { grids, show } of generated) show(grids.findLast((grid) => stopOf(grid) <= stop) ?? grids[0]);
  };
  slider.addEventListener("input", update);
  update();
  const figures = element("div", "pictures", ...generated.map(({ node }) => node), ...reals);
  const note = element("p", "quiet", "The top left of each grid.");
  const control = stops.length ? element("div", "slider", slider, position) : null;
  return section("Pictures", element("div", "card stack", control, figures, note, fullSize()));
}

function settingsTable(rows) {
  const head = comparing && element("tr", "", element("td"), ...runs.map((_, n) => element("th", "", runKey(n))));
  const body = rows.map(({ name, values }) => {
    const heading = Object.assign(element("th", "", name), { scope: "row" });
    return element("tr", "", heading, ...values.map((value) => element("td", "", value)));
  });
  return element("div", "scroll", element("table", "", head, ...body));
}

function settingsSection() {
  const differing = settings.filter(({ values }) => new Set(values).size > 1);
  const all = element("details", "card", element("summary", "", "All settings"), settingsTable(settings));
  const differences = differing.length ? settingsTable(differing) : "The runs have the same settings.";
  const compared = comparing && element("div", "card", element("h3", "", "What differs"), differences);
  return section("Settings", element("div", "stack", compared, all));
}

const charts = [];
const curveSections = sections.map(({ title, charts: described }) => {
  const made = described.map((chart) => new Chart(chart));
  charts.push(...made);
  return section(title, element("div", "charts", ...made.map((chart) => chart.card)));
});
const parts = [...runs.map(runCard), pictures(), ...curveSections, settingsSection()];
document.querySelector("main").append(...parts.filter(Boolean));

const drawCharts = () => charts.forEach((chart) => chart.draw());
drawCharts();
addEventListener("resize", drawCharts);
