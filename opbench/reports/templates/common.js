// Data, words and elements. Text only ever enters the page as text nodes, never as markup.

const byId = (id) => document.getElementById(id);

// Large data comes as a string: JSON, compressed, in base64.
async function unpacked(value) {
  if (typeof value !== "string") return value;
  const letters = atob(value);
  const bytes = new Uint8Array(letters.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = letters.charCodeAt(index);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}

const data = await unpacked(JSON.parse(byId("overview").textContent));
data.rows = data.rows.map((values, index) => {
  const row = { index };
  data.fields.forEach((field, place) => (row[field] = values[place]));
  return row;
});

function t(text, figures = {}) {
  return (data.catalogue[text] ?? text).replace(/\{(\w+)\}/g, (_, name) => figures[name]);
}

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const cut = (text, limit) => (text.length > limit ? text.slice(0, limit - 1) + "…" : text);
const count = (number) => number.toLocaleString("en");
const marked = (outcome, text) =>
  el("span", { class: `tone ${outcome}` }, el("span", { "aria-hidden": true }, data.marks[outcome]), " ", text);

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) {
    const name = key(item);
    if (!groups.has(name)) groups.set(name, []);
    groups.get(name).push(item);
  }
  return [...groups.values()];
}

// The filters, the order and the open case live in the address, so that a link keeps them.
const address = {
  state: new URLSearchParams(),
  get(name) {
    return this.state.get(name) ?? "";
  },
  with(changes) {
    const next = new URLSearchParams(this.state);
    for (const [name, value] of Object.entries(changes)) {
      if (value === "") next.delete(name);
      else next.set(name, value);
    }
    return next;
  },
  set(changes) {
    this.state = this.with(changes);
    try {
      history.replaceState(null, "", `#${this.state}`);
    } catch (error) {
      // A sandboxed preview has no address to change, and the page works without one.
      if (error.name !== "SecurityError") throw error;
    }
  },
};

const caseAddress = (row) => `#${address.with({ case: row.index })}`;
