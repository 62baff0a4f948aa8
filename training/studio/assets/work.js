// The work, kept in step with the studio's file. What is not saved yet waits in the browser's storage.

import { $, same } from "./dom.js";
import { merged } from "./merge.js";
import { PAGE, call, callForJson, dismiss, network, report } from "./server.js";

const OWN = ["snapshot", "picture", "favourites", "timeline", "live"];
const STASH = `steadygan:${network.id}:`;
const own = (all) => Object.fromEntries(OWN.map((key) => [key, all[key]]));

// Values in `work` are replaced, and never changed in place.
export const work = {};
export const status = { directions: [], snapshots: [], newest: null, job: null, revision: -1 };
const watchers = [];
const history = [];
let saved = null;
let wake = () => {};

export const watch = (update) => watchers.push(update);
export const refresh = () => watchers.forEach((update) => update());
export const syncSoon = () => wake();
document.addEventListener("tab", refresh);
const isSaved = () => same(own(work), own(saved));

export function change(fields) {
  Object.assign(work, fields);
  refresh();
  stash();
  wake();
}

// Asks the studio to change the work, and fetches the result.
export async function order(path, body) {
  dismiss();
  await call(path, body);
  syncSoon();
}

export const changePicture = (fields) => change({ picture: { ...work.picture, ...fields } });

// Call it before a change that Undo should take back.
export function remember() {
  if (!same(history.at(-1), work.picture)) history.push(work.picture);
  if (history.length > 200) history.shift();
}

export function showPicture(picture, fields = {}) {
  remember();
  change({ picture, ...fields });
}

export const canUndo = () => history.some((picture) => !same(picture, work.picture));
export function undo() {
  while (same(history.at(-1), work.picture)) history.pop();
  if (history.length) change({ picture: history.pop() });
}

const isOffered = (name) => status.snapshots.some((each) => each.name === name);
// The snapshot of that name. For none, or one that the trainer has removed, the newest.
export const snapshotFor = (name = work.snapshot) => (isOffered(name) ? name : status.newest);
export const filmSnapshot = () => snapshotFor(work.timeline.keyframes[0]?.snapshot ?? work.snapshot);
export const isGone = ({ snapshot }) => Boolean(snapshot) && !isOffered(snapshot);

export function titleOf(name) {
  const kimg = status.snapshots.find((each) => each.name === name)?.kimg;
  return kimg ? `${+kimg.toPrecision(5)} kimg` : name;
}

// A favourite, a keyframe, a projection or a scene, with the generator that it was chosen at.
export function showChosen(entry, fields = {}) {
  const snapshot = snapshotFor(entry.snapshot ?? work.snapshot);
  showPicture(entry.picture, snapshot === snapshotFor() ? fields : { snapshot, ...fields });
  if (isGone(entry)) report(new Error(`This picture was chosen at ${entry.snapshot}, which is gone. It is drawn with the newest, so it differs.`));
}

export const isDeleted = (kind, name) => work.trash.some((each) => each.kind === kind && each.name === name);

export const unchanged = ({ seed, projection, label, trunc, size = null, fit = null }) =>
  ({ drag: [0, 0], mix: null, edits: [], bends: [], seed, projection, label, trunc, translate: [0, 0], rotate: 0, size, fit });

// A film has one canvas.
export const withCanvas = (timeline, { size, fit } = timeline.keyframes[0]?.picture ?? {}) =>
  ({ ...timeline, keyframes: timeline.keyframes.map((each) => ({ ...each, picture: { ...each.picture, size, fit } })) });

function stash() {
  const clean = isSaved();
  $("saved").textContent = clean ? "Saved" : "Not saved yet";
  if (clean) localStorage.removeItem(STASH + PAGE);
  else localStorage.setItem(STASH + PAGE, JSON.stringify({ saved: own(saved), work: own(work) }));
}

async function sync() {
  const sent = saved && !isSaved() ? own(work) : null;
  const { saved: wasSaved, work: theirs, ...rest } = await callForJson("sync", { revision: status.revision, work: sent });
  Object.assign(status, rest);
  if (theirs) Object.assign(work, theirs, saved && merged(wasSaved ? sent : saved, own(work), theirs));
  saved = theirs ?? saved;
}

export async function start() {
  await sync();
  const left = Object.keys(localStorage).filter((key) => key.startsWith(STASH));
  for (const key of left) {
    const earlier = JSON.parse(localStorage.getItem(key));
    Object.assign(work, merged(earlier.saved, earlier.work, work));
  }
  stash();
  left.forEach((key) => localStorage.removeItem(key));
  if (left.length) await sync().catch(report); // fills in what an earlier version's page did not know
  keepInStep();
}

async function keepInStep() {
  const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  for (;;) {
    const woken = new Promise((resolve) => (wake = resolve));
    let patience = 1500;
    try {
      await sync();
      stash();
      if (!isSaved() || status.job?.state === "running") patience = 250;
    } catch (error) {
      report(error);
    }
    refresh();
    await Promise.all([pause(200), Promise.race([woken, pause(patience)])]);
  }
}
