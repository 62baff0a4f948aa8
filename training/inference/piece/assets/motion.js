// Which point a piece shows at each moment. The curves are those of `steadygan video`.

const modulo = (a, n) => ((a % n) + n) % n;
const REACH = 12;  // a keyframe this far away has a share of 1e-7 in a spline

function addTo(sum, vector, weight) {
  if (weight) for (let i = 0; i < sum.length; i++) sum[i] += weight * vector[i];
}

// Adds `weight` times the point at `time` on a closed curve, which reaches its points at the times 0, 1, 2, …
function addCurve(sum, points, time, easing, weight) {
  const before = Math.floor(time), t = time - before, s = 1 - t;
  const add = (offset, share) => addTo(sum, points[modulo(before + offset, points.length)], weight * share);
  if (easing !== "spline" || !t) {
    const share = easing === "linear" ? t : t * t * (3 - 2 * t);
    add(0, 1 - share);
    add(1, share);
    return;
  }
  // A cubic B-spline passes through the points if its controls are the points filtered by √3 (√3 − 2)^|distance|.
  const basis = [s ** 3, 4 - 6 * t ** 2 + 3 * t ** 3, 4 - 6 * s ** 2 + 3 * s ** 3, t ** 3];
  const filter = distance => Math.sqrt(3) * (Math.sqrt(3) - 2) ** Math.abs(distance);
  for (let offset = -REACH; offset <= REACH + 1; offset++) {
    add(offset, basis.reduce((share, value, k) => share + (value / 6) * filter(offset + 1 - k), 0));
  }
}

// A curve's time at a frame of the timeline. In a spline, neighbours share one speed at their keyframe.
function timeAtFrame({frames, easing}, frame) {
  let index = 0, rest = modulo(frame, frames.reduce((a, b) => a + b));
  while (index < frames.length - 1 && rest >= frames[index]) rest -= frames[index++];
  const own = frames[index], t = rest / own;
  if (easing !== "spline") return index + t;
  const [first, last] = [-1, 1].map(side => (2 * own) / (own + frames[modulo(index + side, frames.length)]));
  return index + t + t * (1 - t) * ((first - 1) * (1 - t) - (last - 1) * t);
}

// The piece plays at 0,0 of an endless grid, and every other cell wanders from a picture of its own.
// A drag blends the four cells around its end.
function pointAt(piece, {seconds, x, y, amounts}) {
  const point = new Float32Array(piece.values), {timeline, pictures} = piece;
  for (const column of [Math.floor(x), Math.floor(x) + 1]) {
    for (const row of [Math.floor(y), Math.floor(y) + 1]) {
      const weight = (1 - Math.abs(x - column)) * (1 - Math.abs(y - row));
      if (timeline && !column && !row) {
        addCurve(point, piece.keyframes, timeAtFrame(timeline, seconds * timeline.fps), timeline.easing, weight);
      } else {
        // Both steps are primes above the most pictures, so a cell never shows its neighbour's picture.
        addCurve(point, pictures, seconds / piece.seconds + 7919 * column + 4099 * row, "spline", weight);
      }
    }
  }
  amounts.forEach((amount, index) => addTo(point, piece.vectors[index], amount));
  return point;
}
