"""Scripts that find faults in the page's layout."""

# The text of each element that reaches past the screen, or past the box that clips it.
CUT_OFF = """() => [...document.querySelectorAll("body *")]
  .filter((each) => each.checkVisibility() && !each.matches("select, option, input"))
  .filter((each) => each.getBoundingClientRect().right > innerWidth + 1
    || (each.scrollWidth > each.clientWidth + 1 && getComputedStyle(each).overflowX != "visible"))
  .map((each) => each.textContent.slice(0, 60))"""

# Each word that begins on one line and ends on another.
BROKEN_WORDS = r"""() => {
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), broken = new Set();
  for (let text; (text = texts.nextNode()); ) {
    for (const { 0: word, index } of text.data.matchAll(/\w+/g)) {
      const range = new Range();
      range.setStart(text, index);
      range.setEnd(text, index + word.length);
      if (new Set([...range.getClientRects()].map((box) => box.top)).size > 1) broken.add(word);
    }
  }
  return [...broken];
}"""

# Whether the reader can see an element: it is in the window, and the header does not cover it.
IS_SEEN = """(element) => {
  const { left, top, height } = element.getBoundingClientRect();
  return element.contains(document.elementFromPoint(left + 2, top + Math.min(height / 2, 8)));
}"""
