// Words, numbers and elements. Whatever came from a trace enters the page as a text node.
"use strict";

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name, value);
    else made.setAttribute(name, value);
  }
  for (const child of children.flat()) {
    if (child) made.append(child);
  }
  return made;
}

function refill(parent, ...children) {
  parent.replaceChildren(...children.flat().filter(Boolean));
}

function section(id, title, tools, ...children) {
  const head = element("div", {class: "head"}, element("h2", {}, title),
    element("div", {class: "tools"}, tools));
  return element("section", {id}, head, ...children);
}

function note(...children) {
  return element("p", {class: "faint"}, ...children);
}

function colourKey(colour, ...children) {
  return element("span", {class: "key", style: `--colour: var(--${colour})`}, ...children);
}

// For a canvas, which cannot read the style sheet.
function colourOf(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

function scaledSize(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let unit = 0;
  for (; bytes >= 1024 && unit < units.length - 1; unit++) bytes /= 1024;
  return [bytes, units[unit]];
}

function sizeText(bytes) {
  const [amount, unit] = scaledSize(bytes);
  return `${amount.toFixed(unit === "B" ? 0 : 2)} ${unit}`;
}

function shortSizeText(bytes) {
  const [amount, unit] = scaledSize(bytes);
  return `${Number(amount.toFixed(2))} ${unit}`;
}

function timeUnit(ns) {
  if (ns >= 1e9) return [1e9, "s"];
  return ns >= 1e6 ? [1e6, "ms"] : [1e3, "µs"];
}

function timeText(ns) {
  const [scale, unit] = timeUnit(ns);
  return `${(ns / scale).toFixed(unit === "s" ? 2 : 1)} ${unit}`;
}

function numberText(count) {
  return count.toLocaleString("en-US");
}

function countText(count, noun) {
  const plural = noun.endsWith("s") ? "es" : "s";
  return `${numberText(count)} ${noun}${count === 1 ? "" : plural}`;
}

function shareText(part, whole) {
  return `${(whole ? 100 * part / whole : 0).toFixed(1)}%`;
}

function total(items, amountOf) {
  return items.reduce((sum, item) => sum + amountOf(item), 0);
}

function largest(items, amountOf) {
  return items.reduce((most, item) => Math.max(most, amountOf(item)), 0);
}
