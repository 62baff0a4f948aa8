// The live picture, dragging it, and its buttons.

import { $, copy, element, same } from "./dom.js";
import { paintOn } from "./link.js";
import { PAGE, call, connection, network, pngAddress, report } from "./server.js";
import { canUndo, change, changePicture, remember, snapshotFor, status, titleOf, undo, watch, work } from "./work.js";

const DRAG_PER_SIDE = 2; // other pictures passed in a drag across this one
const image = $("picture");
let drawn = null;
let busy = false;
let lentAt = null; // the picture when the timeline borrowed the stage
let wandered = null; // during a performance, the drag that it has reached

export const paint = ({ bytes, width }) => paintOn(image, new ImageData(new Uint8ClampedArray(bytes), width));
export const showFrame = (pixels) => isLent() || paintOn(image, pixels);
export const isPerforming = () => wandered !== null;
export const pictureNow = () => (wandered ? { ...work.picture, drag: wandered } : work.picture);

export function perform(drag) {
  if (drag && !wandered) $("command").textContent = "A live frame. Stop the performance to get the picture's command.";
  [wandered, drawn] = [drag, null];
  draw();
}

// One request at a time, always for the newest state. Those between are never sent.
async function draw() {
  if (busy) return;
  busy = true;
  for (let asked; !isLent() && !wandered && !same(drawn, (asked = [work.picture, snapshotFor(), connection.number])); ) {
    drawn = asked;
    try {
      const reply = await call("picture", { picture: asked[0], snapshot: asked[1], page: PAGE });
      if (reply && !isLent() && !wandered) {
        paint(reply);
        $("command").textContent = reply.command;
      }
    } catch (error) {
      report(error);
    }
  }
  busy = false;
}

export function isLent() {
  if (lentAt && !same(lentAt, work.picture)) lentAt = null;
  return lentAt !== null;
}

export function borrow() {
  lentAt = work.picture;
  drawn = null;
  $("command").textContent = "A frame of the timeline. A rendered film has its command.";
}

export function giveBack() {
  lentAt = null;
  draw();
}

const favouriteNow = () => ({ picture: pictureNow(), snapshot: snapshotFor() });
const isCurrent = (each) => same(each.picture, pictureNow()) && (each.snapshot ?? status.newest) === snapshotFor();

$("favourite").onclick = () => {
  giveBack();
  const others = work.favourites.filter((each) => !isCurrent(each));
  change({ favourites: others.length < work.favourites.length ? others : [...others, favouriteNow()] });
};
$("undo").onclick = undo;
$("copy").onclick = () => copy($("command").textContent, $("copy"));
$("download").onclick = async () => {
  giveBack();
  const { projection, seed } = work.picture;
  const href = pngAddress(await call("picture", { ...favouriteNow(), use: "download" }));
  const stem = projection?.replace(".npz", "") ?? `seed${String(seed).padStart(4, "0")}`;
  element("a", { href, download: `${stem}.png` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
};

function dragBy(from, x, y) {
  changePicture({ drag: [from[0] + x, from[1] + y].map((value) => Math.round(value * 1000) / 1000) });
}

if (network.latent) {
  image.classList.add("draggable");
  image.onpointerdown = (down) => {
    if (down.button) return;
    const [from, scale] = [work.picture.drag, DRAG_PER_SIDE / Math.min(image.clientWidth, image.clientHeight)];
    remember();
    image.setPointerCapture(down.pointerId);
    image.onpointermove = (to) => dragBy(from, (to.clientX - down.clientX) * scale, (to.clientY - down.clientY) * scale);
    image.onlostpointercapture = () => (image.onpointermove = null);
  };
  image.onkeydown = (event) => {
    const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (!step) return;
    event.preventDefault();
    if (!event.repeat) remember();
    dragBy(work.picture.drag, step[0] / 20, step[1] / 20);
  };
}

watch(() => {
  $("favourite").ariaPressed = work.favourites.some(isCurrent);
  $("undo").disabled = !canUndo();
  draw();
});

if ($("snapshot")) {
  $("snapshot").oninput = () => change({ snapshot: status.snapshots[$("snapshot").value].name });
  $("follow").onchange = () => change({ snapshot: $("follow").checked ? null : snapshotFor() });
  watch(() => {
    const index = status.snapshots.findIndex((each) => each.name === snapshotFor());
    Object.assign($("snapshot"), { max: status.snapshots.length - 1, value: index });
    $("kimg").value = titleOf(snapshotFor());
    $("follow").checked = work.snapshot !== snapshotFor();
  });
}
