// What the reader can see of a session's view, below the frame that stays at the top.

export const topOfSight = () => document.getElementById("heap-map")?.getBoundingClientRect().bottom ?? 0;

export const folded = (element) => Boolean(element.closest(".fold > details:not([open])"));

export function inSight(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return top < innerHeight && bottom > topOfSight() && !folded(element);
}
