// A grid shows groups of tiles, and has a cursor. Once a tile is drawn it keeps its place and its
// size, whatever happens to its label.
import {$, baseName, button, content, isBusy, labelText, make, setEnabled, setText} from "./dom.js";
import {acceptGuesses, chooseClass, confirmLabel, guessOf, isOpen, setLabel, skip} from "./edits.js";
import {labelOf, sameLabel, store} from "./store.js";
import {openViewer} from "./viewer.js";

const TILES_AT_A_TIME = 60;

export class Grid {
  // With `end`, the cursor moves on after each label, and at last to that element.
  constructor(container, end = null) {
    Object.assign(this, {container, end, groups: [], cursor: null, activeGroup: null});
  }

  get tiles() {
    return this.groups.flatMap((group) => group.tiles);
  }

  // Each group has a `title` and `items`, and may have a `note` and `canAccept`.
  draw(groups, ...ending) {
    this.groups = groups.map((group) => this.#makeGroup(group));
    this.container.replaceChildren(...this.groups.map((group) => group.element), ...ending);
    this.cursor = this.activeGroup = null;
    this.update();
  }

  update() {
    for (const group of this.groups) {
      group.element.classList.toggle("active", group === this.activeGroup);
      for (const tile of group.tiles) updateTile(tile, tile === this.cursor);
      if (!group.button) continue;
      const count = acceptable(group).length;
      setText(group.button.firstChild, count ? `Accept ${count}` : "Accept");
      setEnabled(group.button, count > 0);
    }
  }

  // Only a key may scroll the page, since after a click that would move it under the pointer.
  moveTo(tile, shouldScroll = true) {
    this.cursor = tile ?? null;
    this.activeGroup = tile?.group ?? null;
    const element = tile?.element ?? this.end;
    element?.focus({preventScroll: true});
    if (shouldScroll) element?.scrollIntoView({block: "nearest"});
    this.update();
  }

  reloadFailedPictures() {
    for (const image of this.container.querySelectorAll("img")) {
      if (image.complete && !image.naturalWidth) image.src = image.getAttribute("src");
    }
  }

  // Returns whether the key means something here.
  press(key) {
    if (key.startsWith("arrow")) {
      this.moveTo(this.#neighbour(key.slice(5)) ?? this.cursor ?? this.tiles.at(this.end ? -1 : 0));
      return true;
    }
    if (!/^(\d|[askx ]|enter|delete)$/.test(key)) return false;
    const tile = this.cursor;
    if (key === "a") this.#acceptActiveGroup();
    else if (tile && !isInView(tile.element)) this.moveTo(tile);
    else if (tile && key === " ") openViewer(tile.item);
    else if (tile && hasLoaded(tile)) this.#edit(tile, key);
    return true;
  }

  #edit(tile, key) {
    const {item} = tile, {classes, multi_label: isMultiLabel} = store.view;
    const name = classes.find((known) => known.key === key)?.name;
    if (name) chooseClass(item, name);
    else if (key === "enter" && !labelOf(item.id) && guessOf(item) && tile.group.canAccept) acceptGuesses([item]);
    else if (key === "s") skip(item);
    else if (key === "x" && isMultiLabel) setLabel(item, []);
    else if (key === "delete") return setLabel(item, null);
    else if (key === "k") return confirmLabel(item);
    else if (key !== "enter") return;
    if (!(name && isMultiLabel)) this.#advance(tile);
  }

  // When the cursor leaves a group by itself, A still means the group that the user was working in.
  #advance(from) {
    if (!this.end || store.blocked) return;
    const tiles = this.tiles;
    this.moveTo(tiles.slice(tiles.indexOf(from) + 1).find((tile) => isOpen(tile.item)));
    this.activeGroup = from.group;
    this.update();
  }

  #acceptActiveGroup() {
    const group = this.activeGroup;
    if (!group?.button || !acceptable(group).length) return this.cursor && this.moveTo(this.cursor);
    if (!group.tiles.some((tile) => isInView(tile.element))) return this.moveTo(acceptable(group)[0]);
    acceptGuesses(acceptable(group).map((tile) => tile.item));
    this.#advance(group.tiles.at(-1));
  }

  #neighbour(direction) {
    if (!this.cursor) return null;
    const tiles = this.tiles, at = tiles.indexOf(this.cursor);
    if (direction === "left" || direction === "right") return tiles[at + (direction === "left" ? -1 : 1)];
    const box = (tile) => tile.element.getBoundingClientRect(), here = box(this.cursor);
    const beyond = (direction === "down" ? tiles.slice(at) : tiles.slice(0, at).reverse()).filter((tile) => box(tile).top !== here.top);
    const row = beyond.filter((tile) => box(tile).top === box(beyond[0]).top);
    return row.sort((a, b) => Math.abs(box(a).left - here.left) - Math.abs(box(b).left - here.left))[0];
  }

  #makeGroup({title, items, note, canAccept}) {
    const group = {tiles: [], canAccept}, list = make("div", {className: "tiles"});
    const accept = () => isBusy() || acceptGuesses(acceptable(group).map((tile) => tile.item));
    if (canAccept) group.button = button("Accept", "A", accept, "accept");
    const showMore = () => {
      const tiles = items.slice(group.tiles.length, group.tiles.length + TILES_AT_A_TIME).map((item) => this.#makeTile(item, group));
      group.tiles.push(...tiles);
      list.append(...tiles.map((tile) => tile.element));
      more.hidden = group.tiles.length === items.length;
    };
    const more = button("Show more", "", () => { showMore(); this.update(); });
    showMore();
    const heading = make("h2", {}, make("span", {title}, title), group.button ?? "");
    group.element = make("section", {className: "group"}, heading, note ? make("p", {className: "note"}, note) : "", list, more);
    return group;
  }

  #makeTile(item, group) {
    const tile = {item, group, label: make("b"), detail: make("span")};
    const caption = make("figcaption", {}, tile.label, tile.detail);
    tile.element = make("figure", {className: "tile", tabIndex: 0, role: "button", title: item.name}, ...content(item), caption);
    tile.element.dataset.id = item.id;
    tile.element.onfocus = () => tile === this.cursor || this.moveTo(tile, false);
    tile.element.onclick = () => {
      this.moveTo(tile, false);
      if (!isBusy()) openViewer(item);
    };
    tile.image = tile.element.querySelector("img");
    if (tile.image) Object.assign(tile.image, {loading: this.end ? "eager" : "lazy", onload: () => this.update()});
    return tile;
  }
}

// A picture that the user cannot have seen gets no label.
const hasLoaded = (tile) => !tile.image || tile.image.naturalWidth > 0;
const acceptable = (group) => group.tiles.filter((tile) => isOpen(tile.item) && guessOf(tile.item) && hasLoaded(tile));

function isInView(element) {
  const {top, bottom} = element.getBoundingClientRect(), middle = (top + bottom) / 2;
  return middle > $("header").getBoundingClientRect().bottom && middle < $("footer").getBoundingClientRect().top;
}

function updateTile({item, element, label: labelElement, detail}, isCursor) {
  const label = labelOf(item.id), guess = guessOf(item), isSkipped = !label && !isOpen(item);
  element.classList.toggle("labelled", Boolean(label));
  element.classList.toggle("skipped", isSkipped);
  element.classList.toggle("cursor", isCursor);
  setText(labelElement, label ? `✓ ${labelText(label)}` : isSkipped ? "Skipped" : guess ? `${labelText(guess)}?` : "No label");
  let text = baseName(item);
  if (item.isDoubted && guess && !sameLabel(label, guess)) text = store.view.confirmed.has(item.id) ? "You confirmed it" : `Looks like ${labelText(guess)}`;
  setText(detail, text);
}
