// Photographs, and their projections.

import { openTab } from "./browse.js";
import { $, asName, element, fill } from "./dom.js";
import { followJobs } from "./jobs.js";
import { call, connection, network, pngAddress, withQuery } from "./server.js";
import { chosenTile } from "./thumbnails.js";
import { deleteButton } from "./trash.js";
import { isDeleted, order, showChosen, snapshotFor, unchanged, watch, work } from "./work.js";

const preview = $("projection-job").querySelector("img");
const pictureOf = (projection) => unchanged({ ...work.picture, seed: 0, projection, trunc: 1 });

async function project(file) {
  openTab("photos");
  if (file.size > network.largestUpload) throw new Error(`${file.name}: ${network.tooLarge}`);
  if (!$("steps").reportValidity()) return;
  // A folder, or a file that has gone, would look like a lost connection.
  const content = await file.arrayBuffer().catch(() => Promise.reject(new Error(`Cannot read ${file.name} as a file.`)));
  const asked = {
    name: asName(file.name),
    steps: $("steps").valueAsNumber,
    space: $("space").value,
    label: work.picture.label,
    snapshot: snapshotFor(),
  };
  await order(withQuery("project", asked), new Blob([content]));
  preview.hidden = true;
}

$("upload").onchange = async () => {
  const [file] = $("upload").files;
  if (file) await project(file).finally(() => ($("upload").value = ""));
};
document.ondragover = (event) => event.preventDefault();
document.ondrop = async (event) => {
  const { files } = event.dataTransfer;
  if (!files.length) return;
  event.preventDefault();
  if (files.length > 1) throw new Error("Drop one photograph at a time. `steadygan project` takes a whole folder.");
  await project(files[0]);
};

// Each preview costs the search a little, so there is at most one a second.
let resting = false;
async function showPreview() {
  if (resting) return;
  resting = true;
  const reply = await call("preview").finally(() => setTimeout(() => (resting = false), 1000));
  URL.revokeObjectURL(preview.src);
  if (reply) preview.src = pngAddress(reply);
  preview.hidden = !reply;
}
const done = (name) => showChosen({ ...work.projections.find((each) => each.styles === name), picture: pictureOf(name) });
followJobs("projection", $("projection-job"), { running: showPreview, done });

function photo({ name, styles, target, snapshot }) {
  return element(
    "div", { className: "photo" },
    element("img", { src: `files/${encodeURIComponent(target)}`, alt: "The photograph" }),
    chosenTile({ picture: pictureOf(styles), snapshot }, `Edit ${name}`),
    element("div", { className: "row spread hint" }, element("span", { className: "cut" }, name), deleteButton("photograph", styles)),
  );
}

watch(() => {
  if ($("photos").hidden) return;
  const listed = work.projections.filter((each) => !isDeleted("photograph", each.styles));
  fill($("photo-list"), [listed, snapshotFor(), pictureOf(null), connection.number], () => listed.map(photo).reverse());
});
