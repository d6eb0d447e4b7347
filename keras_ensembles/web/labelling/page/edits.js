// These functions turn a choice into an action, at the moment when the user makes it.
import {baseName, labelText, plural} from "./dom.js";
import {act, labelOf, sameLabel, store} from "./store.js";

// A guess is dropped once one of its classes has been renamed or removed.
export function guessOf(item) {
  const isValid = item.guess?.every((name) => store.view.classes.some((known) => known.name === name));
  return isValid && (store.view.multi_label || item.guess.length === 1) ? item.guess : null;
}

export const isOpen = (item) => !labelOf(item.id) && !store.view.skipped.has(item.id);

// A text is easier to recognise by its words than by its line number.
function nameOf(item) {
  const longest = item.cells.map(([, cell]) => cell).reduce((a, b) => b.length > a.length ? b : a, "");
  if (item.has_image || longest.length < 20) return baseName(item);
  return `“${longest.slice(0, 30)}${longest.length > 30 ? "…" : ""}”`;
}

function save(items, after, text) {
  const changes = items.map(({id}) => ({id, before: labelOf(id), after}));
  act({type: "label", changes, multi_label: store.view.multi_label, text});
}

export function setLabel(item, label) {
  if (sameLabel(labelOf(item.id), label)) return;
  save([item], label, label ? `Labelled ${nameOf(item)} as ${labelText(label)}` : `Removed the label of ${nameOf(item)}`);
}

// Where an input may have several classes, this adds the class or removes it.
export function chooseClass(item, name) {
  if (!store.view.multi_label) return setLabel(item, [name]);
  const before = labelOf(item.id) ?? [];
  const after = before.includes(name) ? before.filter((other) => other !== name) : [...before, name].sort();
  setLabel(item, after.length ? after : null);
}

// The items all have the same guess.
export function acceptGuesses(items) {
  if (items.length === 1) setLabel(items[0], items[0].guess);
  else if (items.length) save(items, items[0].guess, `Labelled ${plural(items.length, "input")} as ${labelText(items[0].guess)}`);
}

export function confirmLabel(item) {
  const label = labelOf(item.id);
  if (label && !store.view.confirmed.has(item.id)) save([item], label, `Confirmed ${nameOf(item)} as ${labelText(label)}`);
}

// Skipping never touches a label.
export function skip(...items) {
  const open = items.filter(isOpen);
  if (open.length) act({type: "skip", inputs: open.map(({id}) => id), text: `Skipped ${open.length > 1 ? plural(open.length, "input") : nameOf(open[0])}`});
}
