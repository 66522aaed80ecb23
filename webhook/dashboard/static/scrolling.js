// Keeps the reader's place while the sections above it grow and shrink.
//
// A place is a section, and the distance from the top of the window to the top of that section.
// A scroll position would not do, because a what-if answer arrives later than the rest of the page.

// A section's first results lie within this many pixels of its top.
const RESULTS_WITHIN = 220;

const box = (id) => document.getElementById(id).getBoundingClientRect();
const sectionIds = () => [...document.querySelectorAll("main section")].filter((each) => each.offsetHeight).map((each) => each.id);
const belowHeader = () => Math.max(0, box("bar").bottom, box("alert").bottom);

// The place to go back to after each redraw, until the reader scrolls away from `heldScrollY`.
let held = null;
let heldScrollY = 0;

/** The section that fills most of the window. */
export function currentPlace() {
  const shown = (id) => Math.min(innerHeight, box(id).bottom) - Math.max(belowHeader(), box(id).top);
  const [section] = sectionIds().sort((a, b) => shown(b) - shown(a));
  return { section, top: section && box(section).top, isPageTop: scrollY === 0 };
}

/** After a reload or Back, return to the place that was saved, or to the section in the address. */
export function holdSavedPlace() {
  const section = location.hash.slice(1);
  held = history.state?.place ?? { section, top: null, isPageTop: !section };
  heldScrollY = scrollY;
}

export function releasePlace() {
  held = null;
}

/** Call `redraw`, and then return to the place that is held. */
export function keepingPlace(redraw) {
  if (scrollY !== heldScrollY) held = null;
  redraw();
  if (held?.isPageTop) scrollTo(0, 0);
  else if (held) scrollToPlace(held);
  heldScrollY = scrollY;
}

/**
 * After the filter has changed, stay in the section that was being read if it has a match.
 * Otherwise go to the next section that has one. `matching` lists the sections that have a match.
 */
export function showMatches(before, matching) {
  if (!before.section) return;
  const fromHere = sectionIds().slice(sectionIds().indexOf(before.section));
  const section = fromHere.find((id) => matching.includes(id)) ?? matching.at(-1) ?? before.section;
  if (!before.isPageTop) scrollToPlace(before);
  const { top } = box(section);
  const isTooLow = matching.length > 0 && top + RESULTS_WITHIN > innerHeight;
  if (top < belowHeader() || isTooLow) scrollToPlace({ section, top: null });
}

/** With no `top`, the section goes just below the header. */
function scrollToPlace({ section, top }) {
  if (!sectionIds().includes(section)) return;
  if (top === null) document.getElementById(section).scrollIntoView();
  else scrollBy(0, box(section).top - top);
}

// The browser would restore the scroll position too early, while the page is still empty.
history.scrollRestoration = "manual";
addEventListener("scrollend", () => {
  if (!held || scrollY !== heldScrollY) history.replaceState({ place: currentPlace() }, "");
});
// The style sheet needs these heights, so that nothing is scrolled to where the header covers it.
for (const [name, selector] of [["--header", "header"], ["--bar", "#bar"]]) {
  const element = document.querySelector(selector);
  new ResizeObserver(() => document.body.style.setProperty(name, `${element.offsetHeight}px`)).observe(element);
}
