// Places and paths on a circle around the origin. Angles are in turns, clockwise from the top.

export function point(radius, turn) {
  const angle = turn * 2 * Math.PI;
  return [+(radius * Math.sin(angle)).toFixed(2), +(-radius * Math.cos(angle)).toFixed(2)];
}

/** Of less than a whole turn. */
export const arc = (radius, from, to) =>
  `M${point(radius, from)}A${radius} ${radius} 0 ${+(to - from > 0.5)} 1 ${point(radius, to)}`;
