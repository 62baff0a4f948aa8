// The size of downloads and films, and the shape of the picture on the stage.

import { $, onNumber, setValue } from "./dom.js";
import { network } from "./server.js";
import { showPicture, watch, withCanvas, work } from "./work.js";

function set(size, fit) {
  const picture = { ...work.picture, size, fit: size && fit };
  showPicture(picture, { timeline: withCanvas(work.timeline, picture) });
}

["width", "height"].forEach((side, axis) => {
  Object.assign($(side), { placeholder: network[side], max: network.largestSide });
  onNumber($(side), (pixels) => {
    const size = work.picture.size ?? [network.width, network.height];
    set(Number.isNaN(pixels) ? null : size.with(axis, pixels), work.picture.fit);
  });
  watch(() => setValue($(side), work.picture.size?.[axis] ?? ""));
});

if ($("fit")) {
  $("fit").onchange = () => set(work.picture.size, $("fit").value || null);
  watch(() => Object.assign($("fit"), { value: work.picture.fit === "crop" ? "crop" : "", disabled: !work.picture.size }));
}
