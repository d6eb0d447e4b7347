// This module starts the page, switches between its views, and handles the keys and undo.
import {classesView} from "./classes_view.js";
import {$, isBusy, make, setEnabled, setLines, setText, sleep, whileBusy} from "./dom.js";
import {labelView} from "./label_view.js";
import {reviewView} from "./review_view.js";
import {act, dismissAlerts, start, store, subscribe} from "./store.js";
import {trainView} from "./train_view.js";
import {pressInViewer} from "./viewer.js";

const VIEWS = {classes: classesView, label: labelView, review: reviewView, train: trainView};
const BUSY_POLL_MILLISECONDS = 20;
const MAX_NAMES_WITHOUT_KEYS = 5;
let current = null;
let undone = null;
let wasBlocked = false;
let drawnLegend = "";

function showView() {
  const name = location.hash.slice(1);
  if (!Object.hasOwn(VIEWS, name)) {
    history.replaceState(null, "", store.view.classes.length ? "#label" : "#classes");
    return showView();
  }
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  for (const other in VIEWS) {
    $(`#${other}-view`).hidden = other !== name;
    $(`nav [href="#${other}"]`).ariaCurrent = other === name ? "page" : null;
  }
  current = VIEWS[name];
  scrollTo(0, 0);
  current.update?.();
  return current.enter?.() ?? whileBusy(() => {});
}

// It takes back the step that the footer names, even while new content loads.
async function undo() {
  const step = store.view?.history.at(-1);
  if (!step) return;
  $("#viewer").close();
  const saving = act({type: "undo", step: step.id, text: `Undo of “${step.text}”`});
  if (store.blocked) return;
  undone = step;
  saving.then((isSaved) => { if (!isSaved) undone = null; });
  if (step.changes_classes) return whileBusy(() => saving.then(() => current.enter?.()));
  while (isBusy()) await sleep(BUSY_POLL_MILLISECONDS);
  return current.showUndone?.([...step.inputs, ...step.changes.map(({id}) => id)]);
}

function drawLegend(classes) {
  const entries = classes.filter(({key}) => key).map(({name, key}) => [key, name]);
  const others = classes.filter(({key}) => !key).map(({name}) => name);
  if (others.length) entries.push(["Space", others.length > MAX_NAMES_WITHOUT_KEYS ? `${others.length} more` : others.join(", ")]);
  if (drawnLegend === JSON.stringify(entries)) return;
  drawnLegend = JSON.stringify(entries);
  $("#legend").replaceChildren(...entries.map(([key, name]) => make("span", {}, make("kbd", {}, key), ` ${name}`)));
}

function update() {
  const {view, blocked, alerts, pending} = store;
  $("#blocked").hidden = !blocked;
  setText($("#blocked"), blocked && `Nothing can be saved now. ${blocked}`);
  $("#alerts").hidden = !alerts.length;
  setLines($("#alerts div"), alerts.map(({text}) => text));
  if (!view) return;
  if (pending.some(({type}) => type !== "undo")) undone = null;
  const last = view.history.at(-1), status = pending.length ? "Saving…" : blocked ? "Waiting" : "Saved";
  setText($("#last"), last ? `Last: ${last.text}` : "Nothing to undo");
  setText($("#saving"), undone && !pending.length ? `${status}. Undone: ${undone.text}` : status);
  setEnabled($("#undo"), Boolean(last));
  $("#count").replaceChildren(`${view.labels.size.toLocaleString("en")} of ${view.total.toLocaleString("en")}`, make("span", {}, " labelled"));
  drawLegend(view.classes);
  current?.update?.();
  const hasReconnected = wasBlocked && !blocked;
  wasBlocked = Boolean(blocked);
  if (hasReconnected) current?.reconnect?.();
}

document.onkeydown = (event) => {
  const key = event.key === "Backspace" ? "delete" : event.key.toLowerCase();
  if (!current || event.ctrlKey || event.metaKey || event.altKey || $("#class-dialog").open) return;
  if (event.target.matches("input:not([type=checkbox]), select")) return;
  // A key that is held down acts once.
  if (event.repeat && !/^(arrow|page|tab)/.test(key)) return event.preventDefault();
  if ((key === "enter" || key === " ") && event.target.closest("button, a, summary, input")) return;
  if (key === "u") undo();
  else if (!isBusy() && ($("#viewer").open ? pressInViewer(key) : current.press?.(key))) event.preventDefault();
};

// The second click of a double click never acts, since the first may have put something else there.
// Undo stays in its place, so each click on it counts.
document.addEventListener("click", (event) => {
  if ((event.detail > 1 && event.target.closest("button:not(#undo), a, .tile, [type=checkbox]")) || event.target.closest("[aria-disabled=true]")) {
    event.preventDefault();
    event.stopPropagation();
  }
}, {capture: true});

// A clicked button does not take the focus, or Enter would press it again while an input is marked.
document.onmousedown = (event) => {
  if (event.target.closest(":is(#label-view, #review-view, footer) :is(button, summary)")) event.preventDefault();
};

// The browser would leave the page to show a dropped file.
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  current?.drop?.(event.dataTransfer.files);
};

// The header and the footer grow with their text, and must not cover the input that a key would label.
for (const [bar, padding] of [[$("header"), "scrollPaddingTop"], [$("footer"), "scrollPaddingBottom"]]) {
  new ResizeObserver(() => { document.documentElement.style[padding] = `${bar.offsetHeight}px`; }).observe(bar);
}

// If the keyboard pressed this button, a second Enter must undo again and not accept a guess.
$("#undo").onclick = async (event) => {
  await undo();
  if (!event.detail) $("#undo").focus();
};
$("#alerts button").onclick = () => dismissAlerts();
subscribe(update);
await start();
addEventListener("hashchange", showView);
showView();
