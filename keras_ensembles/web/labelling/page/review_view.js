// The Review view shows every labelled input by class, and first the labels that look wrong.
import {$, make, plural, setText, whileBusy} from "./dom.js";
import {Grid} from "./grid.js";
import {labelOf, refresh, request, store, warn} from "./store.js";

const grid = new Grid($("#labelled"));
const percent = (share) => `${Math.round(100 * share)}%`;
const DOUBTED_NOTE = "A quick model that has not seen these inputs gives them another label. Change the label, or open the input and say that yours is right (K).";

function groups({items, doubted, recall}) {
  const recalls = new Map(recall);
  const byClass = store.view.classes.map(({name}) => {
    const own = items.filter(({id}) => labelOf(id)?.includes(name));
    return {title: `${name} (${own.length})`, items: own, note: recalls.has(name) ? `The quick model recognises ${percent(recalls.get(name))} of these.` : ""};
  });
  const classless = items.filter(({id}) => labelOf(id)?.length === 0);
  return [
    {title: "Labels that look wrong", note: DOUBTED_NOTE, items: doubted.map((item) => ({...item, isDoubted: true}))},
    ...byClass,
    {title: `None of the classes (${classless.length})`, items: classless},
  ].filter((group) => group.items.length);
}

async function load() {
  grid.draw([], make("p", {}, "Checking the labels…"));
  setText($("#accuracy"), "");
  try {
    await refresh();
    const review = await request("review"), others = store.view.other_labels;
    if (review.accuracy !== null) {
      setText($("#accuracy"), `A quick model agrees with ${percent(review.accuracy)} of your labels, when it has not seen the input. The page picks hard inputs, so a trained model usually does better on new ones.`);
    }
    const notes = review.items.length ? [] : ["Nothing is labelled yet."];
    if (others) notes.push(`The file also holds ${plural(others, "label")} of other inputs than these, which it keeps for training.`);
    grid.draw(groups(review), ...notes.map((note) => make("p", {}, note)));
  } catch (error) {
    grid.draw([]);
    if (!store.blocked) warn(error.message);
  }
}

export const reviewView = {
  enter: () => whileBusy(load),
  update: () => grid.update(),
  reconnect: () => grid.groups.length ? grid.reloadFailedPictures() : whileBusy(load),
  press: (key) => grid.press(key),
  showUndone(ids) {
    const isUndone = (tile) => ids.includes(tile?.item.id);
    grid.moveTo(isUndone(grid.cursor) ? grid.cursor : grid.tiles.find(isUndone));
  },
};
