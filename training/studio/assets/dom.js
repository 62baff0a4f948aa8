// Small helpers for the page. Text only ever enters it as text.

export const $ = (id) => document.getElementById(id);
export const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
export const range = (start, end) => Array.from({ length: end - start }, (_, index) => start + index);

// As the studio takes a name: one line, of at most 200 characters.
export const asName = (text) => [...text.replace(/[\0-\x1f]/g, " ")].slice(-200).join("");

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

export const button = (text, label, onclick, more = {}) =>
  element("button", { type: "button", ariaLabel: label, title: label, onclick, ...more }, text);

// Rebuilds a list only when what it shows has changed, so that focus and scrolling survive.
export function fill(parent, key, build) {
  const text = JSON.stringify(key);
  if (parent.shows === text) return;
  parent.shows = text;
  parent.replaceChildren(...build());
}

// Leaves alone what the user is typing.
export function setValue(input, value) {
  if (input.type !== "number" || input !== document.activeElement) input.value = value;
}

export function onNumber(input, use) {
  input.onchange = () => input.reportValidity() && use(input.valueAsNumber);
}

// Gives the function that opens a tab by its name.
export function tabs(card) {
  const all = [...card.querySelectorAll("[role=tab]")];
  const open = (name) => {
    for (const tab of all) {
      tab.ariaSelected = tab.dataset.tab === name;
      $(tab.dataset.tab).hidden = tab.dataset.tab !== name;
    }
    document.dispatchEvent(new Event("tab"));
  };
  for (const tab of all) tab.onclick = () => open(tab.dataset.tab);
  return open;
}

export async function copy(text, source) {
  await navigator.clipboard.writeText(text);
  source.textContent = "Copied";
  setTimeout(() => (source.textContent = "Copy"), 1200);
}
