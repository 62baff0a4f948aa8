// The window for a projector. It shows no message: if the studio goes away, the last frame stays.

import { $ } from "./dom.js";
import { connect, paintOn } from "./link.js";

connect({ onFrame: (pixels) => paintOn($("picture"), pixels) });
document.onclick = () => document.documentElement.requestFullscreen();

// The browser drops the lock whenever the window is hidden, and may refuse it to save a battery.
const keepAwake = () => navigator.wakeLock?.request().catch(() => {});
document.onvisibilitychange = keepAwake;
keepAwake();
