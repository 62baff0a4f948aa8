// Takes out what this network lacks, and starts the rest.

import { $ } from "./dom.js";
import { network } from "./server.js";
import { refresh, start, status } from "./work.js";

await start();
const has = { ...network, classes: network.classes.length, layers: network.layers.length, snapshots: network.isRun || status.snapshots.length > 1 };
for (const node of document.querySelectorAll("[data-needs]")) if (!has[node.dataset.needs]) node.remove();
$("name").textContent = network.name;
document.title = `${network.name} · SteadyGAN`;
document.body.style.setProperty("--aspect", `${network.width} / ${network.height}`);

const parts = ["stage", "browse", "controls", "canvas", "bends", network.styles && "photos", ...(network.latent ? ["timeline", "player", "live"] : [])];
await Promise.all(parts.filter(Boolean).map((name) => import(`./${name}.js`)));
refresh();
