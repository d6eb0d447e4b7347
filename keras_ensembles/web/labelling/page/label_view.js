// The Label view shows one batch, grouped by the guesses. Only the user ever replaces the batch.
import {$, button, isBusy, labelText, make, plural, setLines, setText, sleep, whileBusy} from "./dom.js";
import {isOpen, skip} from "./edits.js";
import {Grid} from "./grid.js";
import {labelOf, recall, refresh, remember, request, store, warn} from "./store.js";

const WAIT_MILLISECONDS = 500;
const grid = new Grid($("#batch"), $("#next"));
let batch = null;
let drawnClasses = "";
let hasFailed = false;
let loads = 0;

const classesKey = () => JSON.stringify([store.view.classes.map(({name}) => name), store.view.multi_label]);
const shownIds = () => batch?.items.map(({id}) => id) ?? recall("batch") ?? [];
const isShown = () => !$("#label-view").hidden;

// Returns the batch, or null if a later call has taken over or the server has failed.
async function fetchBatch(body) {
  const turn = ++loads;
  try {
    await refresh();
    let result = await request("batch", body);
    while (result.is_waiting && turn === loads && isShown()) {
      showMessage(make("p", {}, result.keep ? "Guessing…" : "Reading the inputs…"));
      await sleep(WAIT_MILLISECONDS);
      result = await request("batch", result.keep ? {keep: result.keep} : body);
    }
    await refresh();
    return turn === loads && !result.is_waiting ? result : null;
  } catch (error) {
    hasFailed = !batch;
    if (!store.blocked) warn(error.message);
    return null;
  }
}

function load(body, cursorId = null) {
  return whileBusy(async () => {
    const result = await fetchBatch(body);
    if (!result) return;
    if (!result.items.length) return showMessage(...ending(result.skipped));
    batch = result;
    drawnClasses = classesKey();
    remember("batch", shownIds());
    $("#next-bar").hidden = $("#guess-bar").hidden = false;
    grid.draw(groups(batch.items));
    update();
    if (!isShown()) return;
    scrollTo(0, 0);
    grid.moveTo(grid.tiles.find(({item}) => item.id === cursorId) ?? grid.tiles.find(({item}) => isOpen(item)), Boolean(cursorId));
  });
}

function showMessage(...parts) {
  batch = null;
  remember("batch", []);
  $("#next-bar").hidden = $("#guess-bar").hidden = true;
  grid.draw([], ...parts);
}

function ending(skipped) {
  const {total, labels} = store.view;
  if (skipped) {
    const again = button("Show the skipped inputs", "", () => isBusy() || load({unskip: true}), "primary");
    return [make("p", {className: "headline"}, `All that is left without a label is what you skipped: ${plural(skipped, "input")}.`), again];
  }
  let text = "Every input has a label.";
  if (labels.size < total) text = `${plural(total - labels.size, "input")} cannot be read. All others have a label.`;
  return [make("p", {className: "headline"}, text), make("a", {href: "#train", className: "button primary"}, "Go to Train")];
}

function groups(items) {
  const byGuess = new Map();
  for (const item of items) {
    item.guess = labelOf(item.id) ?? item.guess;
    const key = JSON.stringify(item.guess);
    if (!byGuess.has(key)) byGuess.set(key, {title: item.guess ? labelText(item.guess) : "No guess yet", canAccept: Boolean(item.guess), items: []});
    byGuess.get(key).items.push(item);
  }
  return [...byGuess.values()].sort((a, b) => b.items.length - a.items.length);
}

function update() {
  const {view} = store, areGuessesReady = Boolean(batch?.is_guessing && !view.is_guessing);
  grid.update();
  $("#guess").classList.toggle("primary", areGuessesReady);
  const waiting = batch?.is_guessing ? "Guessing from the class names. The first time, this downloads 750 MB." : "";
  setText($("#guess-status"), areGuessesReady ? "The guesses from the class names are done." : waiting);
  const reading = view.is_reading ? [`Read so far: ${plural(view.read, "input")}.`] : [];
  const unreadable = view.unreadable ? [`${plural(view.unreadable, "input")} cannot be read, such as:`] : [];
  setLines($("#reading"), [...reading, ...unreadable, ...view.problems]);
}

function next() {
  if (isBusy()) return;
  skip(...grid.tiles.map(({item}) => item));
  load({});
}

const regroup = () => isBusy() || load({keep: shownIds()});
$("#next").onclick = next;
$("#guess").onclick = regroup;

export const labelView = {
  update,
  enter() {
    if (!batch || drawnClasses !== classesKey()) return load({keep: shownIds()});
    return whileBusy(() => grid.moveTo(grid.cursor, false));
  },
  reconnect() {
    grid.reloadFailedPictures();
    if (hasFailed) load({keep: shownIds()});
    hasFailed = false;
  },
  press(key) {
    if (key === "n") next();
    else if (key === "g") regroup();
    else return grid.press(key);
    return true;
  },
  // The cursor goes back to what was undone, even if that was in an earlier batch.
  showUndone(ids) {
    const tile = grid.tiles.find(({item}) => ids.includes(item.id));
    if (tile) grid.moveTo(tile);
    else if (ids.length) return load({keep: ids}, ids[0]);
  },
};
