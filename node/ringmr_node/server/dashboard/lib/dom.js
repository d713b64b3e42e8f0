// Building and updating elements. A string only ever becomes a text node or an attribute's value.

const HANDLERS = ["onclick", "oninput", "onchange", "onsubmit", "onkeydown"];

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(name)) element[name] = value;
    else if (value == null || value === false) continue;
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

const builders = (namespace) =>
  new Proxy(
    {},
    {
      get:
        (_, tag) =>
        (...parts) => {
          const attributes = parts[0]?.constructor === Object ? parts.shift() : {};
          return build(document.createElementNS(namespace, tag), attributes, parts);
        },
    },
  );

/** `html.a({href}, ...children)`. The attributes are optional, and `--name` sets a CSS variable. */
export const html = builders("http://www.w3.org/1999/xhtml");
export const svg = builders("http://www.w3.org/2000/svg");

const keyOf = (node) => node.dataset?.key;

/** Make `parent` look as if it had these children. What stays keeps its focus, scrolling and animations. */
export function show(parent, ...children) {
  const wanted = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  const keys = new Set(wanted.map(keyOf));
  const keyed = new Map();
  for (const old of [...parent.children].filter(keyOf)) {
    if (keys.has(keyOf(old))) keyed.set(keyOf(old), old);
    else old.remove();
  }
  let next = parent.firstChild;
  for (const node of wanted) {
    const old = keyOf(node) ? keyed.get(keyOf(node)) : next && !keyOf(next) && next;
    const kept = old?.nodeName === node.nodeName ? update(old, node) : node;
    if (kept === next) next = next.nextSibling;
    else parent.insertBefore(kept, next);
  }
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function update(old, node) {
  if (old === node) return old;
  if (old instanceof Text) {
    if (old.data !== node.data) old.data = node.data;
    return old;
  }
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === "style")
      old.style.cssText = value; // The page's policy forbids setting the attribute.
    else old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = node[name];
  show(old, ...node.childNodes);
  return old;
}
