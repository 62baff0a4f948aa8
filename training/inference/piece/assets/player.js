// The controls, and the loop that keeps the painters busy.

const SHORTEST_FRAME = 15, IDLE_AFTER = 3000, RETURN_TIME = 400;  // milliseconds
const LONGEST_STEP = 1;  // seconds; after a pause in a hidden tab, the piece goes on where it was
const CELLS_ACROSS = 1.5, KEY_STEP = 0.05, SLIDER_RANGE = 3;

const byId = id => document.getElementById(id);
const piece = JSON.parse(byId("description").textContent);
const address = new URLSearchParams(location.hash.slice(1));
const canvas = document.querySelector("canvas"), context = canvas.getContext("2d");
const state = {seconds: 0, x: 0, y: 0, amounts: piece.directions.map(() => 0)};
const idle = [];
let painters = 0, playing = true, held = null, idleTimer;
let clock = performance.now(), sentAt = -Infinity, sentState = "", shownAt = -Infinity, cost = 0, frames = 0;

function play(on) {
  playing = on;
  byId("play").textContent = on ? "Pause" : "Play";
}

function advance(now) {
  if (playing && painters) state.seconds += Math.min((now - clock) / 1000, LONGEST_STEP);
  if (playing && piece.timeline && !held) {  // a drag only leans on a timeline
    for (const axis of ["x", "y"]) state[axis] *= Math.abs(state[axis]) < 1e-3 ? 0 : Math.exp((clock - now) / RETURN_TIME);
  }
  clock = now;
}

// Pictures start at even intervals, so that they also arrive evenly.
async function drawNext() {
  const now = performance.now();
  advance(now);
  const isDue = now - sentAt >= Math.max((0.8 * cost) / painters, SHORTEST_FRAME);
  if (!idle.length || !isDue || document.hidden || sentState === JSON.stringify(state)) return;
  const painter = idle.shift();
  [sentAt, sentState] = [now, JSON.stringify(state)];
  try {
    const picture = await painter.ask(pointAt(piece, state));
    if (now > shownAt) show(picture);
    shownAt = Math.max(shownAt, now);
    cost += 0.2 * (performance.now() - now - cost);
    idle.push(painter);
    drawNext();
  } catch (error) {
    painter.worker.terminate();
    [painters, sentState] = [painters - 1, ""];
    if (painter.backend === "webgpu") start("wasm").catch(fail);  // a GPU can be lost, as when a laptop sleeps
    else if (!painters) fail(error);
  }
}

function show(picture) {
  context.putImageData(picture, 0, 0);
  canvas.dataset.frames = ++frames;
  byId("status").hidden = true;
}

function fail(error) {
  byId("status").hidden = false;
  byId("status").textContent = `This piece cannot play here: ${error.message}`;
}

function start(backend) {
  return startPainters(backend, piece.pictures[0], painter => {
    byId("backend").textContent = painter.backend === "webgpu" ? ", with WebGPU" : ", with WebAssembly";
    painters++;
    idle.push(painter);
  });
}

// #seed=7 or #frame=120 holds that picture still.
function followAddress() {
  play(!address.has("seed") && !address.has("frame") && !matchMedia("(prefers-reduced-motion: reduce)").matches);
  if (address.has("seed")) {
    const index = piece.seeds.indexOf(Number(address.get("seed")));
    if (index < 0) throw new Error(`it was exported without the seed ${address.get("seed")}.`);
    delete piece.timeline;
    state.seconds = index * piece.seconds;
  } else if (address.has("frame")) {
    const frame = Number(address.get("frame"));
    if (!piece.timeline || !Number.isFinite(frame)) throw new Error(`it has no frame ${address.get("frame")}.`);
    state.seconds = frame / piece.timeline.fps;
  }
}

function wake() {
  document.body.classList.remove("idle");
  clearTimeout(idleTimer);
  idleTimer = setTimeout(() => document.body.classList.toggle("idle", byId("sliders").hidden), IDLE_AFTER);
}

function addControls() {
  canvas.onpointerdown = event => {
    canvas.setPointerCapture(event.pointerId);
    held = event;
  };
  canvas.onpointermove = event => {
    if (held?.pointerId !== event.pointerId) return;
    const scale = CELLS_ACROSS / Math.min(canvas.clientWidth, canvas.clientHeight);
    state.x += (event.clientX - held.clientX) * scale;
    state.y += (event.clientY - held.clientY) * scale;
    held = event;
  };
  canvas.onlostpointercapture = () => (held = null);
  canvas.onkeydown = event => {
    const step = {ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1]}[event.key];
    if (step) [state.x, state.y] = [state.x + KEY_STEP * step[0], state.y + KEY_STEP * step[1]];
    else if (event.key === " ") play(!playing);
    else return;
    event.preventDefault();
  };

  const sliders = piece.directions.map((name, index) => {
    const label = document.createElement("label"), slider = document.createElement("input");
    Object.assign(slider, {type: "range", min: -SLIDER_RANGE, max: SLIDER_RANGE, step: 0.01, value: 0});
    slider.oninput = () => (state.amounts[index] = slider.valueAsNumber);
    label.append(name, slider);
    byId("sliders").append(label);
    return slider;
  });
  byId("adjust").hidden = !sliders.length;
  byId("adjust").onclick = () => byId("adjust").setAttribute("aria-expanded", !byId("sliders").toggleAttribute("hidden"));
  byId("play").onclick = () => play(!playing);
  byId("reset").onclick = () => {
    Object.assign(state, {x: 0, y: 0, amounts: sliders.map(slider => (slider.value = 0))});
  };
  byId("full").hidden = !document.fullscreenEnabled;  // as on an iPhone, or in a frame that does not allow it
  byId("full").onclick = () =>
    document.fullscreenElement ? document.exitFullscreen() : document.documentElement.requestFullscreen();
  byId("open-about").onclick = () => byId("about").showModal();
  document.querySelector("nav").hidden = address.get("controls") === "0";
  for (const name of ["pointermove", "pointerdown", "keydown"]) addEventListener(name, wake);
  addEventListener("hashchange", () => location.reload());
  wake();
}

function eachFrame() {
  drawNext();
  requestAnimationFrame(eachFrame);
}

try {
  [canvas.width, canvas.height] = [piece.width, piece.height];
  followAddress();
  [piece.pictures, piece.keyframes, piece.vectors] = await Promise.all(
    ["pictures", "keyframes", "directions"].map(name => vectorsIn(name, piece.values)),
  );
  addControls();
  eachFrame();
  await start(address.get("backend"));
} catch (error) {
  fail(error);
}
