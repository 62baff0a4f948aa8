// The class, the sliders and the mix.

import { mixWith } from "./browse.js";
import { $, button, element, fill, onNumber, range, same, setValue } from "./dom.js";
import { call, dismiss, network } from "./server.js";
import { deleteButton } from "./trash.js";
import {
  changePicture, isDeleted, order, remember, showPicture, snapshotFor, status, titleOf, unchanged, watch, work,
} from "./work.js";

const third = Math.round(network.styles / 3);
const LAYERS = {
  all: null,
  coarse: range(0, third),
  middle: range(third, network.styles - third),
  fine: range(network.styles - third, network.styles),
};
const set = (fields) => showPicture({ ...work.picture, ...fields });

// `get` reads the value from the picture, and `fields` says what another one changes. A double click goes to `rest`.
export function slider(name, [min, max, step, rest = 0], get, fields) {
  const [input, output] = [element("input", { type: "range", min, max, step, ariaLabel: name }), element("output")];
  input.onpointerdown = input.onfocus = remember;
  input.oninput = () => changePicture(fields(input.valueAsNumber));
  input.ondblclick = () => changePicture(fields(rest));
  const row = element("label", { className: "slider" }, element("span", { title: name }, name), input, output);
  row.update = () => (input.value = output.value = get(work.picture));
  return row;
}

function plainSliders() {
  const shift = (name, axis) =>
    slider(name, [-1, 1, 0.01], (p) => p.translate[axis], (v) => ({ translate: work.picture.translate.with(axis, v) }));
  return [
    network.truncation && slider("Truncation", [0, 1.5, 0.01, 1], (p) => p.trunc, (trunc) => ({ trunc })),
    network.movable && shift("Right", 0),
    network.movable && shift("Down", 1),
    network.movable && slider("Turn", [-180, 180, 1], (p) => p.rotate, (rotate) => ({ rotate })),
  ].filter(Boolean);
}

function directionRow({ name: direction, file }) {
  const editOf = (picture) => picture.edits.find((edit) => edit.direction === direction);
  const layers = element("select", { ariaLabel: `Layers of ${direction}` }, ...Object.keys(LAYERS).map((n) => new Option(n)));
  const fields = (amount) => {
    const others = work.picture.edits.filter((edit) => edit.direction !== direction);
    const styles = layers.value ? LAYERS[layers.value] : editOf(work.picture)?.styles ?? null;
    const edits = amount ? [...others, { direction, amount, styles }] : others;
    return { edits: edits.sort((a, b) => (a.direction < b.direction ? -1 : 1)) };
  };
  const amount = slider(direction, [-4, 4, 0.05], (picture) => editOf(picture)?.amount ?? 0, fields);
  layers.onchange = () => set(fields(editOf(work.picture)?.amount ?? 0));
  const origin = work.origins.find((each) => each.file === file);
  const remove = deleteButton("direction", direction, () => editOf(work.picture) && set(fields(0)));
  const row = element("div", { className: "row" }, amount, layers, remove);
  if (origin) amount.firstChild.title = `${direction}, found at ${titleOf(origin.snapshot)}`;
  row.update = () => {
    amount.update();
    const edit = editOf(work.picture);
    if (edit) layers.value = Object.keys(LAYERS).find((name) => same(LAYERS[name], edit.styles)) ?? "";
  };
  return row;
}

const mixedStyles = ({ mix }) => (mix ? mix.styles ?? range(0, Math.min(7, network.styles >> 1)) : []);

function styleButton(style) {
  const toggle = () => {
    const chosen = new Set(mixedStyles(work.picture));
    if (!chosen.delete(style)) chosen.add(style);
    set({ mix: { seed: work.picture.mix.seed, styles: [...chosen].sort((a, b) => a - b) } });
  };
  const node = button(String(style), `Style ${style}`, toggle);
  node.update = () => {
    node.ariaPressed = mixedStyles(work.picture).includes(style);
    node.disabled = !work.picture.mix;
  };
  return node;
}

$("sliders").append(...plainSliders());
if (network.latent) $("reset").onclick = () => showPicture(unchanged({ ...work.picture, trunc: 1 }));
if (network.classes.length) {
  for (const name of network.classes) $("class").append(new Option(name, name));
  $("class").onchange = () => set({ label: $("class").value });
  $("vector").placeholder = network.labelSize > 1 ? `${network.labelSize} numbers, with commas` : "A number";
  $("vector").onchange = async () => {
    dismiss();
    const label = $("vector").value.trim() || network.classes[0];
    await call("picture", { picture: { label }, use: "thumbnail" }); // refuses a wrong one, before it can be saved
    set({ label });
  };
  let shown;
  watch(() => {
    if (shown === work.picture.label) return; // what is being typed stays
    $("class").value = shown = work.picture.label;
    $("vector").value = network.classes.includes(shown) ? "" : shown;
  });
}
if (network.styles) {
  $("mix-styles").append(...range(0, network.styles).map(styleButton));
  onNumber($("mix-seed"), (seed) => (Number.isNaN(seed) ? set({ mix: null }) : mixWith(seed)));
  for (const finder of document.querySelectorAll("[data-method]")) {
    finder.onclick = async () => {
      finder.disabled = true;
      await order("directions", { method: finder.dataset.method, snapshot: snapshotFor() })
        .finally(() => (finder.disabled = false));
    };
  }
  watch(() => {
    setValue($("mix-seed"), work.picture.mix?.seed ?? "");
    // A favourite may use a deleted one, which then needs its slider.
    const isUsed = (name) => work.picture.edits.some((edit) => edit.direction === name);
    const listed = status.directions.filter(({ name }) => !isDeleted("direction", name) || isUsed(name));
    fill($("directions"), listed, () => listed.map(directionRow));
  });
}

watch(() => {
  const { projection, seed } = work.picture;
  $("origin").textContent = projection ? work.projections.find((each) => each.styles === projection)?.name : `Seed ${seed}`;
  for (const node of document.querySelectorAll(":is(#sliders, #mix-styles, #directions) > *")) node.update();
});
