// Both sides' changes since `base`, so that two pages, or a page that was cut off, lose nothing.

import { same } from "./dom.js";

const GROUPS = ["timeline", "live"]; // their parts are merged one by one; a picture is taken whole

export function merged(base, mine, theirs) {
  const part = (key) => {
    const [b, m, t] = [base[key], mine[key], theirs[key]];
    if (same(m, b)) return t;
    if (same(t, b)) return m;
    if (GROUPS.includes(key)) return merged(b, m, t);
    return Array.isArray(m) ? mergedList(b, m, t) : m;
  };
  return Object.fromEntries(Object.keys(mine).map((key) => [key, part(key)]));
}

// A timeline may hold the same picture twice, so equal items are numbered.
function byIdentity(items) {
  const [found, counts] = [new Map(), new Map()];
  for (const item of items) {
    const text = JSON.stringify(item);
    counts.set(text, (counts.get(text) ?? 0) + 1);
    found.set(`${counts.get(text)} ${text}`, item);
  }
  return found;
}

function mergedList(...sides) {
  const [base, mine, theirs] = sides.map(byIdentity);
  const shared = (side, other) => [...side.keys()].filter((key) => other.has(key));
  const [leading, other] = same(shared(mine, base), shared(base, mine)) ? [theirs, mine] : [mine, theirs]; // by who reordered
  const order = [...leading.keys()].filter((key) => other.has(key) || !base.has(key));
  // The other side's new items go where they stand there. What it appended stays at the end.
  const [keys, last] = [[...other.keys()], shared(other, base).at(-1)];
  const appended = keys.length > base.size ? keys.indexOf(last) + 1 : keys.length;
  let place = 0;
  keys.forEach((key, index) => {
    if (order.includes(key)) place = order.indexOf(key) + 1;
    else if (!base.has(key)) order.splice(index >= appended ? order.length : place++, 0, key);
  });
  return order.map((key) => leading.get(key) ?? other.get(key));
}
