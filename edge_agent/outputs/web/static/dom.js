// Every text from the gateway enters the page through these, as text and never as markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

export const fromTemplate = (id) => $(id).content.firstElementChild.cloneNode(true);

export function write(parent, selector, text) {
  const target = parent.querySelector(selector);
  if (target.textContent !== (text ?? "")) target.textContent = text ?? "";
}

export function button(label, onclick) {
  return Object.assign(element("button", "", label), { type: "button", onclick });
}

export const row = (className, ...cells) => element("tr", className, ...cells.map((cell) => element("td", "", cell)));

// Each cell gets its column's name, which a phone shows in place of the heading.
export function fillTable(id, rows) {
  const headings = [...$(id).closest("table").querySelectorAll("th")].map((heading) => heading.textContent);
  for (const cell of rows.flatMap((one) => [...one.cells])) {
    if (cell.colSpan === 1 && headings[cell.cellIndex]) cell.dataset.label = headings[cell.cellIndex];
  }
  $(id).replaceChildren(...rows);
}

// Leaves alone what is already in place, so that a button keeps its focus and a tap is not lost.
export function arrange(parent, children) {
  const same =
    children.length === parent.children.length && children.every((child, index) => child === parent.children[index]);
  if (!same) parent.replaceChildren(...children);
}

export async function ask(path, query, options = {}) {
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, {
    signal: AbortSignal.timeout(40000),
    ...options,
  });
  if (response.status === 401) location.reload();
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}
