// Dropping pictures, and starting, watching and stopping a run.

import { $, asName, button, copy, element, fill } from "./dom.js";
import { call, callForJson, dismiss, network as about, report, withQuery } from "./server.js";

const STATES = {
  new: "What the network draws will appear here.",
  training: "Training.",
  stopping: "Stopping, and saving the network.",
  stopped: "Stopped. You can continue, also with more pictures.",
  interrupted: "The run has ended before its time, as when the computer is switched off. You can continue from its last save.",
  finished: "Finished. You can train on, also with more pictures.",
  failed: "The run has failed.",
};
let project = Number(location.hash.slice(1));
if (!about.projects.includes(project)) project = about.projects.at(-1) ?? 1;
let uploads = 0; // drops that are under way
let asked = 0;

async function update() {
  const number = ++asked;
  const status = await callForJson(withQuery("status", { project }));
  if (number === asked) show(status);
}

function show({ state, count, pictures, command, output, error, progress, grid, runs, projects }) {
  const isRunning = state === "training" || state === "stopping";
  fill($("project"), projects, () => [
    ...projects.map((number) => new Option(`Project ${number}`, number)),
    new Option("New project", (projects.at(-1) ?? 0) + 1),
  ]);
  $("project").value = project;
  $("count").textContent = `${count.toLocaleString("en")} picture${count === 1 ? "" : "s"}`;
  $("drop").hidden = isRunning;
  fill($("pictures"), [project, pictures], () => pictures.map(pictureNode));
  $("pictures").inert = isRunning;
  $("start").textContent = !runs.length ? "Train" : state === "finished" ? "Train on" : "Continue";
  $("start").disabled = isRunning || !count || uploads > 0;
  Object.assign($("stop"), { hidden: !isRunning, disabled: state === "stopping" });
  $("state").textContent = `${STATES[state]} ${error}`;
  Object.assign($("progress"), { hidden: !isRunning, value: progress });
  $("grid").hidden = !grid;
  if (grid && $("grid").shows !== `${project} ${grid}`) {
    Object.assign($("grid"), { shows: `${project} ${grid}`, src: `${withQuery("grid", { project })}&${encodeURIComponent(grid)}` });
  }
  $("command").parentNode.hidden = $("printed").hidden = !command;
  fill($("command"), command, () => [command]);
  const atEnd = $("printed").scrollTop + $("printed").clientHeight >= $("printed").scrollHeight - 20;
  fill($("printed"), output, () => [output]);
  if (atEnd) $("printed").scrollTop = $("printed").scrollHeight;
  fill($("studios"), [project, runs], () => runs.map((run, index) => {
    const isNewest = index === runs.length - 1;
    return element("a", { href: `${project}-${run}/`, className: isNewest ? "primary" : "" }, isNewest ? "Open in the studio" : `Earlier network ${index + 1}`);
  }));
}

function pictureNode(name) {
  const discard = () => call("discard", { project, name }).then(update);
  return element(
    "div", { className: "tile" },
    element("img", { src: withQuery("thumbnail", { project, name }), alt: name }),
    button("×", `Remove ${name}`, discard, { className: "corner" }),
  );
}

async function addOne(file, into) {
  const name = asName(file.name);
  if (file.size > about.largestUpload) throw new Error(`${name}: ${about.tooLarge}`);
  const content = await file.arrayBuffer().catch(() => Promise.reject(new Error(`Cannot read ${name} as a file.`)));
  const { isNew } = await callForJson(withQuery("add", { project: into, name }), new Blob([content]));
  if (!isNew) throw new Error(`${name} is here already.`);
}

async function add(files) {
  if (files.length > about.mostPictures) {
    throw new Error(`Those are ${files.length.toLocaleString("en")} files. ${$("limits").textContent}`);
  }
  const [into, faults] = [project, []];
  dismiss();
  uploads += 1;
  $("start").disabled = true;
  for (const [index, file] of files.entries()) {
    Object.assign($("uploading"), { hidden: false, value: index / files.length });
    await addOne(file, into).catch((error) => faults.push(error.message || `${file.name} did not reach the studio.`));
  }
  uploads -= 1;
  $("uploading").hidden = true;
  $("left-out").hidden = !faults.length;
  $("left-out").firstChild.textContent = `${faults.length} left out`;
  $("left-out").lastChild.textContent = [...new Set(faults)].join("\n");
  await update();
}

async function filesIn(entry) {
  if (entry.name.startsWith(".")) return [];
  if (entry.isFile) return [await new Promise((resolve, reject) => entry.file(resolve, reject))];
  const [reader, found] = [entry.createReader(), []];
  for (let batch; (batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length; ) {
    for (const each of batch) found.push(await filesIn(each));
  }
  return found.flat();
}

document.ondragover = (event) => event.preventDefault();
document.ondrop = async (event) => {
  event.preventDefault();
  const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
  const found = items.map((item) => (item.webkitGetAsEntry() ? filesIn(item.webkitGetAsEntry()) : item.getAsFile()));
  await add((await Promise.all(found)).flat());
};
$("upload").onchange = () => add([...$("upload").files]).finally(() => ($("upload").value = ""));
$("project").onchange = () => {
  location.hash = project = Number($("project").value);
  $("left-out").hidden = true;
  update();
};
$("timing").onsubmit = async (event) => {
  event.preventDefault();
  dismiss();
  $("start").disabled = true;
  await call("start", { project, minutes: $("time").valueAsNumber * $("unit").value }).finally(update);
};
$("stop").onclick = () => call("stop", { project }).then(update);
$("copy").onclick = () => copy($("command").textContent, $("copy"));
$("limits").textContent = `A project holds up to ${about.mostPictures.toLocaleString("en")} pictures `
  + `of ${about.largestUpload / 2 ** 20} MiB each, and ${about.mostBytes / 2 ** 30} GiB in all.`;
window.onbeforeunload = (event) => void (uploads && event.preventDefault());

for (;;) {
  await update().catch(report);
  await new Promise((resolve) => setTimeout(resolve, 1500));
}
