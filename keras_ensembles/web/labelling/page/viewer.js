// The viewer enlarges one input, and has a button for each class.
import {$, baseName, button, content, isBusy, labelText, setEnabled, setText, whileBusy} from "./dom.js";
import {chooseClass, confirmLabel, guessOf, isOpen, setLabel, skip} from "./edits.js";
import {labelOf, sameLabel, store, subscribe} from "./store.js";

const dialog = $("#viewer");
let item = null;
let choices = [];

export function openViewer(chosen) {
  item = chosen;
  const {classes, multi_label: isMultiLabel} = store.view;
  const label = () => labelOf(item.id);
  const classChoices = classes.map(({name, key}) => ({
    text: name, key, run: () => chooseClass(item, name), isPressed: () => label()?.includes(name), staysOpen: isMultiLabel,
  }));
  if (isMultiLabel) classChoices.push({text: "None of these", key: "X", run: () => setLabel(item, []), isPressed: () => label()?.length === 0});
  const otherChoices = [
    item.isDoubted ? {text: "My label is right", key: "K", run: () => confirmLabel(item), isEnabled: label} : {text: "Skip", key: "S", run: () => skip(item), isEnabled: () => isOpen(item)},
    {text: "Remove the label", key: "Delete", run: () => setLabel(item, null), isEnabled: label},
  ];
  choices = [...classChoices, ...otherChoices];
  for (const choice of choices) choice.element = button(choice.text, choice.key, () => choose(choice));
  $("#viewer-classes").replaceChildren(...classChoices.map(({element}) => element));
  if (!classes.length) $("#viewer-classes").append("There are no classes yet. Add them under Classes.");
  $("#viewer-actions").replaceChildren(...otherChoices.map(({element}) => element));
  $("#viewer-content").replaceChildren(...content(item, true));
  setText($("#viewer-name"), baseName(item));
  whileBusy(() => dialog.showModal());
  update();
}

export function pressInViewer(key) {
  const choice = choices.find((other) => other.key.toLowerCase() === key);
  if (choice) choose(choice);
  return Boolean(choice);
}

function choose(choice) {
  if (isBusy() || (choice.isEnabled && !choice.isEnabled())) return;
  choice.run();
  // The page behind the viewer says why a label cannot be saved.
  if (!choice.staysOpen || store.blocked) dialog.close();
}

function update() {
  if (!dialog.open) return;
  const label = labelOf(item.id), guess = guessOf(item);
  const looks = guess && !sameLabel(guess, label) ? ` It looks like ${labelText(guess)}.` : "";
  setText($("#viewer-label"), (label ? `Labelled as ${labelText(label)}.` : "It has no label.") + looks);
  for (const {element, isPressed, isEnabled} of choices) {
    if (isPressed) element.setAttribute("aria-pressed", Boolean(isPressed()));
    if (isEnabled) setEnabled(element, Boolean(isEnabled()));
  }
}

subscribe(update);
$("#viewer-close").onclick = () => dialog.close();
dialog.addEventListener("close", () => dialog.querySelector("audio")?.pause());
