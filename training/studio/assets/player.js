// The timeline's preview. It keeps time: a slow generator skips frames, and fills them in on later rounds.

import { $ } from "./dom.js";
import { PAGE, call, report } from "./server.js";
import { borrow, giveBack, isLent, paint } from "./stage.js";
import { filmSnapshot, watch, withCanvas, work } from "./work.js";

const MOST_BYTES = 256 << 20;
let reel = null; // the frames of one timeline that have been drawn
let startedAt = null;
let busy = false;

const position = () => $("scrub").valueAsNumber;

function showNearest() {
  for (let back = 0; back < reel.length; back++) {
    const picture = reel.frames.get((position() - back + reel.length) % reel.length);
    if (!picture) continue;
    if (picture !== reel.shown) paint((reel.shown = picture));
    return;
  }
}

function nextMissing() {
  const reach = startedAt === null || reel.bytes > MOST_BYTES ? 1 : reel.length;
  for (let ahead = 0; ahead < reach; ahead++) {
    const frame = (position() + ahead) % reel.length;
    if (!reel.frames.has(frame)) return frame;
  }
  return null;
}

async function fetchFrames() {
  if (busy) return;
  busy = true;
  try {
    for (let frame; isLent() && (frame = nextMissing()) !== null; ) {
      const into = reel;
      const reply = await call("frame", { timeline: into.timeline, snapshot: into.snapshot, frame, page: PAGE });
      if (reply) keep(into, frame, reply);
      if (isLent()) showNearest();
    }
  } catch (error) {
    report(error);
    stop();
  }
  busy = false;
}

function keep(into, frame, picture) {
  if (into.bytes > MOST_BYTES) {
    const [oldest, old] = into.frames.entries().next().value;
    into.frames.delete(oldest);
    into.bytes -= old.bytes.byteLength;
  }
  into.frames.set(frame, picture);
  into.bytes += picture.bytes.byteLength;
}

function tick() {
  if (startedAt === null) return;
  if (!isLent() || !reel.length) return stop();
  $("scrub").value = Math.floor(((performance.now() - startedAt) / 1000) * reel.timeline.fps) % reel.length;
  showNearest();
  fetchFrames();
  requestAnimationFrame(tick);
}

function pause() {
  startedAt = null;
  $("play").textContent = "Play";
}

function stop() {
  pause();
  giveBack();
}

function takeStage() {
  borrow();
  reel.shown = null;
}

$("play").onclick = () => {
  if (startedAt !== null) return stop();
  takeStage();
  startedAt = performance.now() - (position() / reel.timeline.fps) * 1000;
  $("play").textContent = "Stop";
  tick();
};
$("scrub").oninput = () => {
  pause();
  takeStage();
  showNearest();
  fetchFrames();
};

watch(() => {
  const [timeline, snapshot] = [withCanvas(work.timeline), filmSnapshot()];
  const key = JSON.stringify([timeline, snapshot]);
  if (key === reel?.key) return;
  const length = timeline.keyframes.reduce((sum, each) => sum + Math.max(Math.floor(each.seconds * timeline.fps + 0.5), 1), 0);
  reel = { key, timeline, snapshot, length, frames: new Map(), bytes: 0 };
  $("scrub").max = Math.max(length - 1, 0);
  $("play").disabled = $("scrub").disabled = !length;
  if (startedAt === null || !length) stop();
});
