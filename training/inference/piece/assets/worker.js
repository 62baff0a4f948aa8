// Runs the network off the page's thread. The first message starts it, and each later one is a point to draw.

let ort, session;

async function start({script, binary, network, backend}) {
  ort = await import(URL.createObjectURL(new Blob([script], {type: "text/javascript"})));
  ort.env.wasm.wasmBinary = binary;
  ort.env.wasm.numThreads = 1;  // threads need headers that only a server can send
  session = await ort.InferenceSession.create(network, {executionProviders: [backend], logSeverityLevel: 3});
}

// Planes in −1 … 1 become RGBA, rounded as `steadygan generate` rounds.
async function draw(point) {
  const {image} = await session.run({point: new ort.Tensor("float32", point, [1, point.length])});
  const [, channels, height, width] = image.dims, area = width * height, values = image.data;
  const pixels = new Uint8ClampedArray(4 * area).fill(255);
  for (let channel = 0; channel < Math.max(channels, 3); channel++) {
    const plane = channels === 1 ? 0 : channel * area;
    for (let i = 0; i < area; i++) pixels[4 * i + channel] = Math.floor(values[plane + i] * 127.5 + 128);
  }
  return new ImageData(pixels, width, height);
}

onmessage = async ({data}) => {
  try {
    const result = await (session ? draw(data) : start(data));
    postMessage({result}, result ? [result.data.buffer] : []);
  } catch (error) {
    postMessage({error: String(error?.message ?? error)});
  }
};
