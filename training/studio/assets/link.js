// The connection over which a performance's frames come, and its cues go. It comes back by itself.

export function paintOn(canvas, pixels) {
  if (canvas.width !== pixels.width || canvas.height !== pixels.height) {
    Object.assign(canvas, { width: pixels.width, height: pixels.height });
  }
  canvas.getContext("2d").putImageData(pixels, 0, 0);
}

export function connect({ onFrame, onOpen = () => {}, onStatus = () => {} }) {
  let socket, timer;
  const send = (cue) => socket.readyState === WebSocket.OPEN && socket.send(cue instanceof ArrayBuffer ? cue : JSON.stringify(cue));
  const onmessage = ({ data }) => {
    if (typeof data === "string") return onStatus(JSON.parse(data));
    onFrame(new ImageData(new Uint8ClampedArray(data, 4), new DataView(data).getUint32(0, true)));
    send({ shown: true });
  };
  const open = () => {
    socket = new WebSocket(new URL("live", location.href.replace(/^http/, "ws")));
    Object.assign(socket, { binaryType: "arraybuffer", onopen: onOpen, onmessage, onclose: () => (timer = setTimeout(open, 1000)) });
  };
  const close = () => {
    clearTimeout(timer);
    socket.onclose = socket.onmessage = null;
    socket.close();
  };
  open();
  return { send, close };
}
