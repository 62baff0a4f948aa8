// The files inside the page, and the workers that draw with them.

const MOST_WORKERS = 4;  // each holds a copy of the runtime and of the network

async function unpacked(name) {
  const element = document.getElementById(`file-${name}`);
  if (!element) return new Uint8Array();
  const text = atob(element.textContent), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

async function vectorsIn(name, length) {
  const values = new Float32Array((await unpacked(name)).buffer);
  return Array.from({length: values.length / length}, (_, row) => values.subarray(row * length, (row + 1) * length));
}

class Painter {
  constructor(backend) {
    const source = new Blob([document.getElementById("worker").textContent], {type: "text/javascript"});
    this.backend = backend;
    this.worker = new Worker(URL.createObjectURL(source));
  }

  // One message at a time.
  ask(message) {
    return new Promise((resolve, reject) => {
      this.worker.onmessage = ({data}) => ("error" in data ? reject(new Error(data.error)) : resolve(data.result));
      this.worker.onerror = event => reject(new Error(event.message ?? "a worker could not start"));
      this.worker.postMessage(message);
    });
  }
}

async function filesFor(backend) {
  const [script, binary, network] = await Promise.all([`${backend}-script`, `${backend}-binary`, "network"].map(unpacked));
  return {backend, script, binary, network};
}

// It has drawn `point` once, since a GPU may fail only then.
async function startPainter(files, point) {
  const painter = new Painter(files.backend);
  try {
    await painter.ask(files);
    await painter.ask(point);
    return painter;
  } catch (error) {
    painter.worker.terminate();
    throw error;
  }
}

// A GPU that the browser only imitates is slower than WebAssembly.
async function hasGpu() {
  const adapter = await navigator.gpu?.requestAdapter().catch(() => null);
  return Boolean(adapter) && !adapter.info?.isFallbackAdapter;
}

// Calls `ready` with each painter. WebAssembly draws a picture on one core, so several workers take turns.
async function startPainters(wanted, point, ready) {
  if (wanted ? wanted === "webgpu" : await hasGpu()) {
    const painter = await startPainter(await filesFor("webgpu"), point).catch(error => console.warn(error));
    if (painter) return ready(painter);
  }
  const files = await filesFor("wasm");
  ready(await startPainter(files, point));
  for (let count = 1; count < Math.min(navigator.hardwareConcurrency ?? 1, MOST_WORKERS); count++) {
    const painter = await startPainter(files, point).catch(error => console.warn(error));
    if (!painter) return;  // a phone may lack the memory for more
    ready(painter);
  }
}
