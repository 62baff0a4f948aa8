// Small pictures, asked for one at a time so that the live one never waits for many.

import { button, element } from "./dom.js";
import { call, pngAddress, report } from "./server.js";
import { isGone, showChosen, snapshotFor, status, watch, work } from "./work.js";

const MOST_KEPT = 600;
const kept = new Map();
const waiting = [];
let busy = false;

// Once the trash has been emptied, a new photograph or direction may take an old one's name.
let named = 0;
watch(() => {
  const now = work.projections.length + status.directions.length;
  if (now < named) [...kept.keys()].forEach(forget);
  named = now;
});

export function tile(picture, snapshot, label, onclick, ...extras) {
  const image = element("img", { alt: "" });
  const key = JSON.stringify([picture, snapshot]);
  if (kept.has(key)) image.src = kept.get(key);
  else waiting.push({ image, key, asked: { picture, snapshot, use: "thumbnail" } });
  queueMicrotask(drain);
  return element("div", { className: "tile" }, button(image, label, onclick, { className: "pick" }), ...extras);
}

// One whose snapshot is gone looks different from what was chosen, and is marked.
export function chosenTile(entry, label, afterwards, ...extras) {
  const pick = () => (showChosen(entry), afterwards?.());
  const node = tile(entry.picture, snapshotFor(entry.snapshot ?? work.snapshot), label, pick, ...extras);
  if (isGone(entry)) node.append(element("span", { className: "gone" }, "Snapshot gone"));
  return node;
}

async function drain() {
  if (busy) return;
  busy = true;
  while (waiting.length) {
    const { image, key, asked } = waiting.shift();
    if (!image.isConnected) continue;
    try {
      if (!kept.has(key)) keep(key, pngAddress(await call("picture", asked)));
      image.src = kept.get(key);
    } catch (error) {
      report(error);
    }
  }
  busy = false;
}

function keep(key, source) {
  kept.set(key, source);
  if (kept.size > MOST_KEPT) forget(kept.keys().next().value);
}

function forget(key) {
  URL.revokeObjectURL(kept.get(key));
  kept.delete(key);
}
