// Which signal drives what in a performance.

import { listText } from "./bends.js";
import { $, button, element, fill, onNumber, same, setValue } from "./dom.js";
import { network } from "./server.js";
import { removeWithUndo } from "./trash.js";
import { change, isDeleted, refresh, status, watch, work } from "./work.js";

export const MICROPHONE = ["level", "bass", "middle", "treble", "onsets"].map((name) => `mic ${name}`);
export const setLive = (fields) => change({ live: { ...work.live, ...fields } });
const edit = (index, fields) => setLive({ controls: work.live.controls.with(index, { ...work.live.controls[index], ...fields }) });
let learning = null; // the control that takes the next source to move
let touched = null;

export const stopLearning = () => (learning = touched = null);

export function showSignals({ signals, touched: now }) {
  for (const meter of $("live").querySelectorAll("meter")) meter.value = signals[meter.dataset.source] ?? 0;
  const [index, isNew] = [learning, touched && now && touched[0] !== now[0]];
  touched = now;
  if (!isNew || !work.live.controls[index]) return;
  learning = null;
  edit(index, { source: now[1], smoothing: 0 });
}

// Each with the range that it starts with.
function targets() {
  const entry = (title, target, name, low, high, bend = null) => ({ title, fields: { target, name, low, high, bend } });
  const bendEntry = (bend) => {
    const [, neutral, high] = network.bends[bend.kind];
    const channels = bend.channels ? `, ${listText(bend.channels)}` : "";
    return entry(`Bend: ${bend.kind}, layer ${bend.layer}${channels}`, "bend", "", neutral, high, { ...bend, amount: neutral });
  };
  const bends = [...work.picture.bends, ...work.live.controls.map((each) => each.bend).filter(Boolean)].map(bendEntry);
  const directions = status.directions.filter(({ name }) => !isDeleted("direction", name));
  return [
    entry("Speed", "speed", "", 0, 2),
    network.truncation && entry("Truncation", "truncation", "", 0.4, 1.2),
    network.classes.length > 1 && entry("Class", "class", "", 0, network.classes.length - 1),
    ...directions.map(({ name }) => entry(`Direction ${name}`, "direction", name, -2, 2)),
    ...new Map(bends.map((each) => [each.title, each])).values(),
    ...work.live.scenes.map(({ name }) => entry(`Go to ${name}`, "scene", name, 0, 1)),
  ].filter(Boolean);
}

const targetOf = ({ target, name, bend }) => [target, name, bend];

function controlNode(control, index) {
  const title = `control ${index + 1}`;
  const sources = new Set([...MICROPHONE, ...work.live.controls.map((each) => each.source)]);
  const source = element("select", { ariaLabel: `Source of ${title}` }, ...[...sources].map((name) => new Option(name, name)));
  source.value = control.source;
  source.onchange = () => edit(index, { source: source.value });
  const toggle = () => {
    learning = learning === index ? null : index;
    $("live").dispatchEvent(new Event("learn"));
    refresh();
  };
  const learn = button(learning === index ? "Move it…" : "Learn", `Learn ${title}`, toggle, { ariaPressed: learning === index });
  const meter = element("meter", { ariaLabel: `Signal of ${title}` });
  meter.dataset.source = control.source;

  const choices = targets();
  if (!choices.some(({ fields }) => same(targetOf(fields), targetOf(control)))) {
    choices.push({ title: `${control.name || control.target} (gone)`, fields: control });
  }
  const target = element("select", { ariaLabel: `Target of ${title}` }, ...choices.map((each) => new Option(each.title)));
  target.selectedIndex = choices.findIndex(({ fields }) => same(targetOf(fields), targetOf(control)));
  target.onchange = () => edit(index, choices[target.selectedIndex].fields);

  const number = (key, text, label, min, max) => {
    const input = element("input", { type: "number", min, max, step: "any", required: true, name: key, ariaLabel: `${label} of ${title}` });
    onNumber(input, (value) => edit(index, { [key]: value }));
    return element("label", { hidden: control.target === "scene" }, `${text} `, input);
  };
  const remove = () => {
    learning = null;
    removeWithUndo(title, index, () => work.live.controls, (controls) => setLive({ controls }));
  };
  return element(
    "div", { className: "row wrap control" },
    source, learn, meter, target,
    number("low", "from", "Low end", -1000, 1000), number("high", "to", "High end", -1000, 1000),
    number("smoothing", "smooth, s", "Smoothing", 0, 600),
    button("×", `Remove ${title}`, remove, { className: "delete" }),
  );
}

$("add-control").onclick = () =>
  setLive({ controls: [...work.live.controls, { source: MICROPHONE[0], ...targets()[0].fields, smoothing: 0.1 }] });

watch(() => {
  const { controls } = work.live;
  const key = [controls.map((each) => [each.source, targetOf(each)]), targets(), learning];
  fill($("mappings"), key, () => controls.map(controlNode));
  [...$("mappings").children].forEach((row, index) => {
    for (const input of row.querySelectorAll("input")) setValue(input, controls[index][input.name]);
  });
});
