// Deleting, and taking it back.

import { $, button, element, fill } from "./dom.js";
import { order, watch, work } from "./work.js";

const UNDO_SECONDS = 15;
let timer = null;

export function offerUndo(text, undo) {
  const notice = $("deleted");
  const hide = () => (notice.hidden = true);
  notice.hidden = false;
  notice.firstChild.textContent = text;
  notice.lastChild.onclick = () => (hide(), undo());
  clearTimeout(timer);
  timer = setTimeout(hide, UNDO_SECONDS * 1000);
}

// For the lists that the page itself holds.
export function removeWithUndo(title, index, get, set) {
  const item = get()[index];
  set(get().toSpliced(index, 1));
  offerUndo(`Removed ${title}.`, () => set(get().toSpliced(index, 0, item)));
}

const restore = (entry) => order("restore", entry);
const titleOf = ({ kind, name }) =>
  kind === "photograph" ? work.projections.find((each) => each.styles === name)?.name ?? name : name;

export function deleteButton(kind, name, before = () => {}) {
  const title = titleOf({ kind, name });
  const onclick = async () => {
    before();
    await order("delete", { kind, name });
    offerUndo(`Moved ${title} to the trash.`, () => restore({ kind, name }));
  };
  return button("×", `Delete ${title}`, onclick, { className: "delete" });
}

$("trash").ontoggle = () => $("trash").scrollIntoView({ block: "nearest" });
$("empty-trash").onclick = async () => {
  $("deleted").hidden = true;
  await order("empty", {});
};

watch(() => {
  $("trash").hidden = !work.trash.length && !work.generators.length;
  $("trash-count").textContent = work.trash.length;
  fill($("trash-list"), work.trash, () => work.trash.map((entry) => element(
    "div", { className: "row spread" },
    element("span", { className: "cut" }, titleOf(entry)),
    button("Restore", `Restore ${titleOf(entry)}`, () => restore(entry)),
  )));
});
