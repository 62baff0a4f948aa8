// Pages of seeds, and the favourites.

import { $, button, element, fill, onNumber, range, same, tabs } from "./dom.js";
import { connection, network } from "./server.js";
import { isPerforming } from "./stage.js";
import { chosenTile, tile } from "./thumbnails.js";
import { removeWithUndo } from "./trash.js";
import { change, order, refresh, showPicture, snapshotFor, status, unchanged, watch, work } from "./work.js";

const PER_PAGE = 24;
const LAST_PAGE = 2 ** 32 - PER_PAGE;
const marks = new Map(); // a favourite, as JSON, to − or +
let first = Math.min(work.picture.seed - (work.picture.seed % PER_PAGE), LAST_PAGE);
let look = null; // what the seeds are drawn with

export const openTab = tabs($("browse"));

function turnTo(seed) {
  $("first-seed").value = first = Math.max(0, Math.min(seed, LAST_PAGE));
  refresh();
}
$("first-seed").value = first;
onNumber($("first-seed"), turnTo);
$("earlier").onclick = () => turnTo(first - PER_PAGE);
$("later").onclick = () => turnTo(first + PER_PAGE);
$("shuffle").onclick = () => turnTo(Math.floor(Math.random() * 1e6));

export function mixWith(seed) {
  const styles = work.picture.mix?.styles ?? range(network.styles >> 1, network.styles);
  showPicture({ ...work.picture, mix: { seed, styles } });
}

function seedTile(seed) {
  const pick = () => showPicture({ ...work.picture, seed, projection: null, drag: [0, 0] });
  const mix = network.styles && button("mix", `Mix with seed ${seed}`, () => mixWith(seed), { className: "corner" });
  return tile(unchanged({ ...look, seed, projection: null }), look.snapshot, `Seed ${seed}`, pick, mix);
}

// The seeds wait until a slider rests or a performance ends, since each of them would hold up the live picture.
let resting = null;
function settleLook() {
  const wanted = { label: work.picture.label, trunc: work.picture.trunc, snapshot: snapshotFor() };
  look ??= wanted;
  if (isPerforming() || same(wanted, resting?.wanted ?? look)) return;
  clearTimeout(resting?.timer);
  const settle = () => {
    [look, resting] = [wanted, null];
    refresh();
  };
  resting = { wanted, timer: setTimeout(settle, 400) };
}

function favouriteTile(favourite, index) {
  const key = JSON.stringify(favourite);
  const remove = () => removeWithUndo("the favourite", index, () => work.favourites, (favourites) => change({ favourites }));
  const mark = (sign, label) => {
    const toggle = () => {
      marks.set(key, marks.get(key) === sign ? null : sign);
      refresh();
    };
    return button(sign, `Favourite ${index + 1} ${label}`, toggle, { ariaPressed: marks.get(key) === sign });
  };
  return chosenTile(
    favourite, `Favourite ${index + 1}`, null,
    button("×", `Remove favourite ${index + 1}`, remove, { className: "corner" }),
    network.styles && element("div", { className: "row" }, mark("−", "lacks it"), mark("+", "has it")),
  );
}

if (network.styles) {
  $("between").onsubmit = async (event) => {
    event.preventDefault();
    const marked = (sign) => work.favourites.filter((each) => marks.get(JSON.stringify(each)) === sign);
    const [start, end] = ["−", "+"].map((sign) => marked(sign).map((each) => each.picture));
    await order("directions", { method: "sets", name: $("direction-name").value, start, end, snapshot: snapshotFor() });
    $("direction-name").value = "";
    marks.clear();
  };
}

watch(() => {
  settleLook();
  if (!$("seeds").hidden) {
    fill($("seed-grid"), [first, look, connection.number], () => range(first, first + PER_PAGE).map(seedTile));
    const chosen = work.picture.projection ? -1 : work.picture.seed - first;
    [...$("seed-grid").children].forEach((node, index) => node.classList.toggle("current", index === chosen));
  }
  if (!$("favourites").hidden) {
    const key = [work.favourites, [...marks], status.snapshots, connection.number];
    fill($("favourite-grid"), key, () => work.favourites.map(favouriteTile));
  }
});
