// These helpers build the page. Whatever the user wrote goes in as text, never as markup.
export const $ = (selector) => document.querySelector(selector);
export const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const labelText = (label) => label.join(", ") || "none of the classes";
export const baseName = (item) => item.name.split(/[\\/]/).pop();
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

// A key or a click that comes this soon after new content was meant for what was there before.
export const SETTLE_MILLISECONDS = 250;

const CELLS_IN_A_TILE = 7, CELLS_BESIDE_TEXT = 3;

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function button(text, key, onclick, className = "") {
  return make("button", {type: "button", onclick, className}, text, ...(key ? [" ", make("kbd", {}, key)] : []));
}

// Setting the same text again would make a screen reader repeat it.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function setLines(element, lines, className = "") {
  if (element.textContent === lines.join("")) return;
  element.replaceChildren(...lines.map((line) => make("div", {className}, line)));
}

// Unlike a disabled button, this one keeps the keyboard's focus.
export const setEnabled = (element, isEnabled) => element.setAttribute("aria-disabled", !isEnabled);

export function content(item, isLarge = false) {
  const parts = [];
  if (item.has_image) {
    parts.push(make("img", {loading: "lazy", alt: "", draggable: false, src: `picture/${item.id}${isLarge ? "?large=true" : ""}`}));
  }
  if (item.has_audio && isLarge) parts.push(make("audio", {controls: true, autoplay: true, src: `audio/${item.id}`}));
  // The texts come first. A tile gives them several lines each, and says how much it leaves out.
  const shown = isLarge ? item.cells : item.cells.slice(0, item.texts ? CELLS_BESIDE_TEXT : CELLS_IN_A_TILE);
  const cells = shown.flatMap(([name, cell], at) => [make("dt", {}, name), make("dd", {className: at < item.texts ? "text" : ""}, cell)]);
  if (cells.length) parts.push(make("dl", {className: "cells"}, ...cells));
  if (item.columns > shown.length) parts.push(make("small", {}, `… and ${plural(item.columns - shown.length, "more column")}`));
  return parts;
}

// While new content loads, the page ignores the keys and clicks that would change a label.
let busyCount = 0;
export const isBusy = () => busyCount > 0;

export async function whileBusy(work) {
  $("main").setAttribute("aria-busy", ++busyCount > 0);
  try {
    return await work();
  } finally {
    await sleep(SETTLE_MILLISECONDS);
    $("main").setAttribute("aria-busy", --busyCount > 0);
  }
}
