// The microphone and MIDI. Opening either gives an object with `close`, or fails with a message for the performer.

const GOES_ON = "The show goes on without it.";

function refusal(device, error) {
  const reasons = {
    NotAllowedError: `The browser was not allowed to use ${device}. Allow it beside the address, and press the button again.`,
    NotFoundError: "No microphone was found. Plug one in, and press the button again.",
  };
  reasons.SecurityError = reasons.NotAllowedError;
  return new Error(`${reasons[error.name] ?? `The browser cannot open ${device} (${error.message}).`} ${GOES_ON}`);
}

export async function openMicrophone(onBlock, onLost) {
  const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false }; // these are for speech
  const stream = await navigator.mediaDevices.getUserMedia({ audio }).catch((error) => Promise.reject(refusal("the microphone", error)));
  const [context, [track]] = [new AudioContext(), stream.getAudioTracks()];
  await context.audioWorklet.addModule("worklet.js");
  const node = new AudioWorkletNode(context, "blocks", { numberOfOutputs: 0 });
  node.port.onmessage = ({ data }) => onBlock(data);
  context.createMediaStreamSource(stream).connect(node);
  track.onended = () => onLost(new Error(`The microphone was unplugged or switched off. ${GOES_ON}`));
  const close = () => {
    node.port.onmessage = null;
    track.stop();
    context.close();
  };
  return { rate: context.sampleRate, close };
}

function signalOf([status, first = 0, second = 0]) {
  const channel = `midi ${(status & 15) + 1}`;
  return {
    0x80: { source: `${channel} note ${first}`, value: 0 },
    0x90: { source: `${channel} note ${first}`, value: second / 127 },
    0xb0: { source: `${channel} cc ${first}`, value: second / 127 },
    0xd0: { source: `${channel} pressure`, value: first / 127 },
    0xe0: { source: `${channel} pitch`, value: (second * 128 + first) / 16383 },
  }[status & 0xf0];
}

export async function openMidi(onSignal, onNotice) {
  if (!navigator.requestMIDIAccess) throw new Error(`This browser has no MIDI. Chrome, Edge and Firefox do. ${GOES_ON}`);
  const access = await navigator.requestMIDIAccess().catch((error) => Promise.reject(refusal("MIDI", error)));
  const onMessage = ({ data }) => signalOf(data) && onSignal(signalOf(data));
  const listen = (handler) => access.inputs.forEach((input) => (input.onmidimessage = handler));
  access.onstatechange = ({ port }) => {
    listen(onMessage);
    if (port.type !== "input" || port.state !== "disconnected") return;
    onNotice(new Error(`${port.name} was unplugged. Its controls keep their values until it is back.`));
  };
  listen(onMessage);
  if (!access.inputs.size) onNotice(new Error("No MIDI controller was found. One that you plug in now will work."));
  const close = () => {
    access.onstatechange = null;
    listen(null);
  };
  return { close };
}
