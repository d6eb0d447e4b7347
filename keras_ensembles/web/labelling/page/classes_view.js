// The Classes view adds, renames, merges and removes classes.
import {$, button, isBusy, make, plural, setEnabled, whileBusy} from "./dom.js";
import {act, refresh, store} from "./store.js";

const dialog = $("#class-dialog");
let drawn = "";

const savedClasses = () => JSON.stringify([store.view.classes, store.view.multi_label]);

function change(action) {
  return whileBusy(async () => {
    const isSaved = await act(action);
    draw();
    return isSaved;
  });
}

// `toAction` makes the action from the field's value.
function ask(question, verb, field, toAction) {
  if (isBusy()) return;
  $("#class-question").textContent = question;
  $("#class-confirm").textContent = verb;
  $("#class-field").replaceChildren(field ?? "");
  dialog.querySelector("form").onsubmit = async (event) => {
    event.preventDefault();
    dialog.close();
    await change(toAction(field?.value));
    if (document.activeElement === document.body) $("#class-list").focus({preventScroll: true});
  };
  dialog.showModal();
  field?.select?.();
}

function rename(name) {
  const field = make("input", {value: name, ariaLabel: "New name", required: true, maxLength: 100});
  ask(`Rename ${name}, in all of its labels too.`, "Rename", field, (to) => ({type: "rename_class", name, to, text: `Renamed ${name} to ${to}`}));
}

function merge(name) {
  const others = store.view.classes.filter((other) => other.name !== name).map((other) => new Option(other.name, other.name));
  const field = make("select", {ariaLabel: "The class to merge into", required: true}, new Option("Choose a class", ""), ...others);
  ask(`Give all labels of ${name} to another class, and remove ${name}.`, "Merge", field, (to) => ({type: "merge_class", name, to, text: `Merged ${name} into ${to}`}));
}

function remove(name) {
  const count = store.view.classes.find((other) => other.name === name)?.count ?? 0;
  const what = `${name} and its ${plural(count, "label")}`;
  ask(`Remove ${what}? The inputs themselves stay, and you can undo this.`, "Remove", null, () => ({type: "remove_class", name, count, text: `Removed ${what}`}));
}

function draw() {
  const {classes, multi_label: isMultiLabel} = store.view;
  drawn = savedClasses();
  $("#multi-label").checked = isMultiLabel;
  $("#class-list").replaceChildren(...classes.map(({name, key, count}) => {
    const buttons = Object.entries({Rename: rename, Merge: merge, Remove: remove}).map(([verb, run]) =>
      Object.assign(button(verb, "", () => run(name)), {ariaLabel: `${verb} ${name}`}));
    setEnabled(buttons[1], classes.length > 1);
    const title = make("span", {}, key ? make("kbd", {}, key) : "", " ", make("b", {}, name), " ", make("small", {}, plural(count, "label")));
    return make("li", {className: "row"}, title, ...buttons);
  }));
}

dialog.querySelector("[type=button]").onclick = () => dialog.close();
$("#add-class").onsubmit = async (event) => {
  event.preventDefault();
  const field = $("#new-class"), name = field.value;
  field.value = "";
  if (!await change({type: "add_class", name, text: `Added the class ${name}`})) field.value ||= name;
};
$("#multi-label").onchange = ({target: {checked: value}}) =>
  change({type: "multi_label", value, text: `Allowed ${value ? "several classes" : "only one class"} for an input`});

export const classesView = {
  enter: () => whileBusy(() => refresh().then(draw)),
  update: () => drawn === savedClasses() || draw(),
};
