// Calls to the studio, and what the page says when they fail.

import { $ } from "./dom.js";

const KEPT = $("saved")
  ? "Your changes are kept in this browser, and are saved when you open the address that it prints."
  : "A run goes on meanwhile.";
export const PAGE = crypto.randomUUID();
export const connection = { number: 0 }; // rises with each return, so that what failed meanwhile is drawn again

class Offline extends Error {}
const textOf = (bytes) => new TextDecoder().decode(bytes);

export async function call(path, body) {
  const options = body && { method: "POST", body: body instanceof Blob ? body : JSON.stringify(body) };
  let response, bytes;
  try {
    response = await fetch(path, options);
    bytes = await response.arrayBuffer();
  } catch {
    throw offline(`The studio has stopped, or its tunnel has closed. Reconnect, or start it again. ${KEPT}`);
  }
  if (response.status === 403) throw offline(`The studio has been started again, with a new address. ${KEPT}`);
  if (!$("offline").hidden) connection.number += 1;
  $("offline").hidden = true;
  if (!response.ok) throw new Error(textOf(bytes));
  if (response.status === 204) return null;
  const { headers } = response;
  return { bytes, width: Number(headers.get("Width")), command: decodeURIComponent(headers.get("Command") ?? "") };
}

export const callForJson = async (path, body) => JSON.parse(textOf((await call(path, body)).bytes));
export const withQuery = (path, asked) => `${path}?${new URLSearchParams({ asked: JSON.stringify(asked) })}`;
export const pngAddress = ({ bytes }) => URL.createObjectURL(new Blob([bytes], { type: "image/png" }));

function offline(text) {
  Object.assign($("offline"), { hidden: false, textContent: text });
  return new Offline();
}

export function report(error) {
  if (error instanceof Offline) return;
  $("problem").firstChild.textContent = error.message;
  $("problem").hidden = false;
}

export const dismiss = () => ($("problem").hidden = true);
$("problem").lastChild.onclick = dismiss;
window.onunhandledrejection = (event) => {
  event.preventDefault();
  report(event.reason);
};

export const network = await callForJson("about");
