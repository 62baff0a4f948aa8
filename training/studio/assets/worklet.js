// Runs on the browser's audio thread, and hands the sound on in blocks of 16-bit stereo.

const BLOCK = 1024;

registerProcessor("blocks", class extends AudioWorkletProcessor {
  block = new Int16Array(2 * BLOCK);
  filled = 0;

  process([[left = [], right = left]]) {
    const whole = (sample) => Math.round(32767 * Math.max(-1, Math.min(sample, 1)));
    for (let index = 0; index < left.length; index++) {
      this.block[this.filled++] = whole(left[index]);
      this.block[this.filled++] = whole(right[index]);
      if (this.filled < this.block.length) continue;
      this.port.postMessage(this.block.buffer);
      this.filled = 0;
    }
    return true;
  }
});
