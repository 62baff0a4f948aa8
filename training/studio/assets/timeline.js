// Keyframes, and the films that were rendered from them.

import { $, button, copy, element, fill, onNumber, setValue } from "./dom.js";
import { followJobs } from "./jobs.js";
import { connection } from "./server.js";
import { giveBack, pictureNow } from "./stage.js";
import { chosenTile } from "./thumbnails.js";
import { deleteButton, offerUndo, removeWithUndo } from "./trash.js";
import { change, filmSnapshot, isDeleted, order, snapshotFor, titleOf, watch, withCanvas, work } from "./work.js";

const set = (fields) => change({ timeline: { ...work.timeline, ...fields } });

$("add-keyframe").onclick = () => {
  giveBack();
  const { keyframes } = work.timeline;
  const added = { picture: pictureNow(), seconds: keyframes.at(-1)?.seconds ?? 2, snapshot: snapshotFor() };
  // A film has one generator, so the picture stops following the training.
  change({ snapshot: added.snapshot, timeline: withCanvas({ ...work.timeline, keyframes: [...keyframes, added] }, added.picture) });
};
$("film-snapshot").lastChild.onclick = () => {
  const { keyframes } = work.timeline;
  set({ keyframes: keyframes.map((each) => ({ ...each, snapshot: snapshotFor() })) });
  offerUndo(`The timeline now uses ${titleOf(snapshotFor())}.`, () => set({ keyframes }));
};
$("easing").onchange = () => set({ easing: $("easing").value });
onNumber($("fps"), (fps) => set({ fps }));
$("render").onclick = () => order("render", { timeline: withCanvas(work.timeline), suffix: $("suffix").value, snapshot: filmSnapshot() });
followJobs("film", $("film-job"));

// Its seconds are not part of what rebuilds it: that would swallow the click with which the user leaves the field.
function keyframeNode(keyframe, index, { length }) {
  const name = `keyframe ${index + 1}`;
  const edit = (how) => set({ keyframes: how(work.timeline.keyframes) });
  const swap = (other) => () => edit((all) => all.with(index, all[other]).with(other, all[index]));
  const seconds = element("input", {
    type: "number", min: 0.01, max: 600, step: "any", required: true, ariaLabel: `Seconds after ${name}`,
  });
  onNumber(seconds, (value) => edit((all) => all.with(index, { ...all[index], seconds: value })));
  const remove = () => removeWithUndo(name, index, () => work.timeline.keyframes, (keyframes) => set({ keyframes }));
  const buttons = element(
    "div", { className: "row" },
    button("‹", `Move ${name} earlier`, swap(index - 1), { disabled: index === 0 }),
    button("›", `Move ${name} later`, swap(index + 1), { disabled: index === length - 1 }),
    button("×", `Remove ${name}`, remove),
  );
  const fields = element("div", {}, element("label", {}, seconds, " s"), buttons);
  return element("div", { className: "keyframe" }, chosenTile(keyframe, `Show ${name}`, giveBack), fields);
}

function filmNode({ file, command }, isNewest) {
  const src = `files/${encodeURIComponent(file)}`;
  // Browsers do not play ProRes.
  const player = file.endsWith(".mp4")
    ? element("video", { src, loop: true, muted: true, playsInline: true, autoplay: isNewest, preload: "metadata" })
    : !file.endsWith(".mov") && element("img", { src, alt: "", loading: "lazy" });
  return element(
    "div", { className: "row film" },
    player,
    element("a", { href: src, download: file }, `Download ${file}`),
    command && element("code", {}, command),
    command && button("Copy", `Copy the command of ${file}`, (event) => copy(command, event.target)),
    deleteButton("film", file),
  );
}

watch(() => {
  const { keyframes, easing, fps } = work.timeline;
  const key = [keyframes.map((each) => [each.picture, each.snapshot, snapshotFor(each.snapshot)]), connection.number];
  fill($("keyframes"), key, () => keyframes.map(keyframeNode));
  $("keyframes").querySelectorAll("input").forEach((input, index) => setValue(input, keyframes[index].seconds));
  const films = work.films.filter((film) => !isDeleted("film", film.file));
  fill($("films"), films, () => films.toReversed().map((film, index) => filmNode(film, index === 0)));
  const snapshots = new Set(keyframes.map((each) => snapshotFor(each.snapshot)));
  $("film-snapshot").hidden = [...snapshots].every((name) => name === snapshotFor());
  $("film-snapshot").firstChild.textContent = snapshots.size > 1
    ? `The keyframes come from several snapshots. The film uses the first one's, ${titleOf(filmSnapshot())}, so the others will differ.`
    : `The film uses its keyframes' snapshot, ${titleOf(filmSnapshot())}.`;
  $("easing").value = easing;
  setValue($("fps"), fps);
  $("render").disabled = !keyframes.length;
});
