// Bends: each changes some channels of one layer.

import { slider } from "./controls.js";
import { $, button, element, fill, range } from "./dom.js";
import { network } from "./server.js";
import { showPicture, watch, work } from "./work.js";

const setAll = (bends) => showPicture({ ...work.picture, bends });
const changed = (index, fields) => work.picture.bends.with(index, { ...work.picture.bends[index], ...fields });

// As in 0-3,6.
export const listText = (numbers) => numbers.map((number, index) => {
  const [follows, leads] = [numbers[index - 1] === number - 1, numbers[index + 1] === number + 1];
  return follows ? (leads ? "" : `-${number}`) : `,${number}`;
}).join("").slice(1);

// Null if that is no list of numbers below `count`.
function listOf(text, count) {
  const spans = text.split(",").map((part) => part.match(/^\s*(\d+)\s*(?:-\s*(\d+)\s*)?$/)).map((found) => [+found?.[1], +(found?.[2] ?? found?.[1])]);
  if (!spans.every(([first, last]) => first <= last && last < count)) return null;
  return [...new Set(spans.flatMap(([first, last]) => range(first, last + 1)))].sort((a, b) => a - b);
}

function bendNode(bend, index) {
  const [title, count, [low, neutral, high]] = [`bend ${index + 1}`, network.layers[bend.layer], network.bends[bend.kind]];
  const kind = element("select", { ariaLabel: `Kind of ${title}` }, ...Object.keys(network.bends).map((name) => new Option(name)));
  kind.value = bend.kind;
  kind.onchange = () => setAll(changed(index, { kind: kind.value, amount: network.bends[kind.value][1] }));

  const layer = element("select", { ariaLabel: `Layer of ${title}` }, ...network.layers.map((_, number) => new Option(`layer ${number}`)));
  layer.selectedIndex = bend.layer;
  layer.onchange = () => {
    const kept = bend.channels?.filter((channel) => channel < network.layers[layer.selectedIndex]);
    setAll(changed(index, { layer: layer.selectedIndex, channels: kept?.length ? kept : null }));
  };

  const channels = element("input", { value: listText(bend.channels ?? []), placeholder: `0-${count - 1}`, ariaLabel: `Channels of ${title}`, title: "Channels" });
  channels.oninput = () => channels.setCustomValidity("");
  channels.onchange = () => {
    const [isAll, chosen] = [!channels.value.trim(), listOf(channels.value, count)];
    channels.setCustomValidity(isAll || chosen ? "" : `This layer has the channels 0 to ${count - 1}. Write them as in 0-3,6, or nothing for all.`);
    if (channels.reportValidity()) setAll(changed(index, { channels: chosen }));
  };

  const steps = [low, high, high > 100 ? 1 : 0.01, neutral];
  const amount = slider(`Bend ${index + 1}`, steps, (picture) => picture.bends[index].amount, (value) => ({ bends: changed(index, { amount: value }) }));
  const remove = button("×", `Remove ${title}`, () => setAll(work.picture.bends.toSpliced(index, 1)), { className: "delete" });
  return element("div", { className: "bend", update: amount.update }, element("div", { className: "row" }, kind, layer, channels, remove), amount);
}

if ($("bends")) {
  $("add-bend").onclick = () => {
    setAll([...work.picture.bends, { kind: "turn", amount: 0, layer: Math.min(1, network.layers.length - 1), channels: null }]);
    $("bends").lastChild.scrollIntoView({ block: "nearest" });
  };
  watch(() => {
    const { bends } = work.picture;
    fill($("bends"), bends.map(({ amount, ...rest }) => rest), () => bends.map(bendNode));
    for (const node of $("bends").children) node.update();
  });
}
