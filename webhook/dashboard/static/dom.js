// Builds elements from data, and brings the page up to date without losing the reader's place.

/** An element. Strings among the children become text nodes, and so can never be markup. */
export function h(tag, attributes, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  if (classes.length) element.className = classes.join(" ");
  for (const [key, value] of Object.entries(attributes ?? {})) {
    if (key === "style") {
      // The Content-Security-Policy forbids the style attribute, but allows the style object.
      for (const [property, each] of Object.entries(value)) element.style.setProperty(property, each);
    } else if (value !== false && value != null) {
      element.setAttribute(key, value === true ? "" : value);
    }
  }
  for (const child of withoutBlanks(children)) element.append(child);
  return element;
}

/** Change a parent's children to match these. An element that stays keeps its focus, selection and open state. */
export function update(parent, ...children) {
  const wanted = withoutBlanks(children).map((child) => (child instanceof Node ? child : new Text(child)));
  const keys = new Set(wanted.map(keyOf));
  const keyed = new Map();
  for (const old of [...parent.childNodes]) {
    if (keyOf(old) === undefined) continue;
    if (keys.has(keyOf(old))) keyed.set(keyOf(old), old);
    else old.remove();
  }
  let next = parent.firstChild;
  for (const node of wanted) {
    const old = keyOf(node) === undefined ? reusable(next, node) : keyed.get(keyOf(node));
    if (old) updateElement(old, node);
    if (old && old === next) next = next.nextSibling;
    else parent.insertBefore(old ?? node, next);
  }
  while (next) {
    const spare = next;
    next = next.nextSibling;
    spare.remove();
  }
}

function updateElement(old, node) {
  if (old.isEqualNode(node)) return;
  if (old instanceof Text) {
    old.data = node.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...node.getAttributeNames()])) {
    if (name === "open") continue; // Only the reader opens and closes a <details>.
    if (name === "style") old.style.cssText = node.style.cssText;
    else if (!node.hasAttribute(name)) old.removeAttribute(name);
    else if (old.getAttribute(name) !== node.getAttribute(name)) old.setAttribute(name, node.getAttribute(name));
  }
  update(old, [...node.childNodes]);
}

const withoutBlanks = (children) => children.flat(Infinity).filter((child) => child || child === 0);
const keyOf = (node) => node.dataset?.key;
const reusable = (old, node) => (old?.nodeName === node.nodeName && keyOf(old) === undefined ? old : null);
