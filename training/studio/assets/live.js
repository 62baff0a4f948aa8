// A performance: its connection, its devices, its scenes and its recordings.

import { openMicrophone, openMidi } from "./devices.js";
import { $, asName, button, element, fill, onNumber, same, setValue, tabs } from "./dom.js";
import { connect } from "./link.js";
import { MICROPHONE, setLive, showSignals, stopLearning } from "./mapping.js";
import { connection, dismiss, network, report } from "./server.js";
import { perform, pictureNow, showFrame } from "./stage.js";
import { chosenTile } from "./thumbnails.js";
import { deleteButton, removeWithUndo } from "./trash.js";
import { isDeleted, order, refresh, showChosen, snapshotFor, status, syncSoon, watch, work } from "./work.js";

const devices = { microphone: null, midi: null };
let link = null;
let sent = null; // the look that the studio has
let state = null; // as the studio last told it
let afresh = false;
let frames = 0;
let lastFrameAt = 0;

function sendLook() {
  const look = { picture: work.picture, snapshot: snapshotFor(), live: work.live };
  if (link && (afresh || !same(look, sent))) link.send({ look: { ...(sent = look), afresh } });
  afresh = false;
}

function onOpen() {
  sent = state = null;
  sendLook();
  if (devices.microphone) link.send({ microphone: devices.microphone.rate });
  if ($("record").isWanted) link.send({ record: true });
  $("record").isWanted = false;
}

function onStatus(now) {
  const before = state;
  state = now;
  perform(now.drag);
  showSignals(now);
  if (before && now.notice[0] !== before.notice[0]) report(new Error(now.notice[1]));
  if (now.revision > status.revision) syncSoon();
  if (now.recording?.file !== before?.recording?.file) refresh();
  const seconds = Math.floor(now.recording?.seconds);
  $("record").textContent = now.recording ? `■ ${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}` : "● Record";
}

function start() {
  const onFrame = (pixels) => {
    frames += 1;
    showFrame(pixels);
  };
  for (const video of document.querySelectorAll("video")) video.pause(); // it would take the generator's time
  link ??= connect({ onOpen, onStatus, onFrame });
  refresh();
}

function stop() {
  Object.keys(devices).forEach(closeDevice);
  if (state?.recording) link.send({ record: false });
  link.close();
  link = state = null;
  $("record").textContent = "● Record";
  stopLearning();
  showSignals({ signals: {} });
  perform(null);
  refresh();
}

function closeDevice(name) {
  devices[name]?.close();
  devices[name] = null;
  if (name === "microphone") link.send({ microphone: 0 });
  refresh();
}

function deviceButton(name, open) {
  $(name).onclick = async () => {
    dismiss();
    if (devices[name]) return closeDevice(name);
    start();
    $(name).disabled = true; // while the browser asks
    devices[name] = await open().finally(() => ($(name).disabled = false));
    start();
    if (name === "microphone") link.send({ microphone: devices[name].rate });
  };
}

deviceButton("microphone", () => openMicrophone((block) => link?.send(block), (error) => (closeDevice("microphone"), report(error))));
deviceButton("midi", () => openMidi((signal) => link?.send({ signal }), report));
tabs($("show"));
$("live").addEventListener("learn", start);
$("go-live").onclick = () => (link ? stop() : start());
$("open-output").onclick = () => {
  start();
  // With no opener it gets a process of its own, so work on this page cannot make it stutter.
  window.open("output.html", "_blank", "popup,noopener,width=800,height=600");
};
$("record").onclick = () => {
  start();
  if (state) link.send({ record: !state.recording });
  else $("record").isWanted = true;
};
$("speed").oninput = () => setLive({ speed: $("speed").valueAsNumber });
onNumber($("fade"), (fade) => setLive({ fade }));
onNumber($("live-fps"), (fps) => setLive({ fps }));
$("osc").textContent = network.osc ? `OSC on ${network.osc}` : "For OSC, start the studio with --osc=9000";
$("meters").append(...MICROPHONE.map((source) => {
  const meter = element("meter", { ariaLabel: source });
  meter.dataset.source = source;
  return element("label", { className: "hint" }, source.slice(4), meter);
}));

setInterval(() => {
  const now = performance.now();
  $("rate").value = link ? (frames ? `${Math.round((1000 * frames) / (now - lastFrameAt))} drawn` : "still") : "";
  [frames, lastFrameAt] = [0, now];
}, 1000);

$("new-scene").onsubmit = (event) => {
  event.preventDefault();
  const { scenes, speed } = work.live;
  const isFree = (name) => !scenes.some((scene) => scene.name === name);
  let name = asName($("scene-name").value).trim();
  for (let number = scenes.length + 1; !name; number++) if (isFree(`Scene ${number}`)) name = `Scene ${number}`;
  if (!isFree(name)) return report(new Error(`There is a scene named ${name} already. Choose another name, or remove that one.`));
  setLive({ scenes: [...scenes, { name, picture: pictureNow(), speed, snapshot: snapshotFor() }] });
  $("scene-name").value = "";
};

function sceneNode(scene, index) {
  const remove = () => removeWithUndo(scene.name, index, () => work.live.scenes, (scenes) => setLive({ scenes }));
  const node = chosenTile(
    scene, `Go to ${scene.name}`, null,
    button("×", `Remove ${scene.name}`, remove, { className: "corner" }),
    element("div", { className: "cut hint", title: scene.name }, scene.name),
  );
  node.firstChild.onclick = () => {
    afresh = true;
    const { size, fit } = work.picture; // the projector keeps its shape
    showChosen({ ...scene, picture: { ...scene.picture, size, fit } }, { live: { ...work.live, speed: scene.speed } });
  };
  return node;
}

function recordingNode({ file }) {
  const render = () => {
    const { size, fit } = work.picture;
    return order("render_recording", { recording: file, suffix: $("recording-suffix").value, size, fit });
  };
  return element(
    "div", { className: "row" },
    element("span", { className: "cut" }, file.replace(".jsonl", "")),
    button("Render", `Render ${file}`, render),
    deleteButton("recording", file),
  );
}

watch(() => {
  sendLook();
  const { speed, fade, fps, scenes } = work.live;
  $("go-live").textContent = link ? "Stop" : "Go live";
  $("record").ariaPressed = Boolean(state?.recording);
  for (const name in devices) $(name).ariaPressed = Boolean(devices[name]);
  $("meters").hidden = !devices.microphone;
  $("speed").value = $("speed").nextSibling.value = speed;
  setValue($("fade"), fade);
  setValue($("live-fps"), fps);
  if ($("live").hidden) return;
  fill($("scenes"), [scenes, scenes.map((each) => snapshotFor(each.snapshot)), connection.number], () => scenes.map(sceneNode));
  const listed = work.recordings.filter(({ file }) => !isDeleted("recording", file) && file !== state?.recording?.file);
  $("recordings").parentNode.hidden = !listed.length;
  fill($("recordings"), listed, () => listed.toReversed().map(recordingNode));
});
