// The page shows what the server has saved, with the actions that are on their way applied on top.
// Actions are sent one at a time and in order. Each says what the user saw, and the server refuses
// it if the file now says otherwise.
import {sleep} from "./dom.js";

const POLL_MILLISECONDS = 1000;
const RETRY_MILLISECONDS = [200, 600];
const STOPPED = "The label command is not running. Start it again, and this page goes on by itself.";
const OTHER_FILE = "The command now writes to another file. Load this page again.";

// `view` is what the page shows, and `blocked` says why nothing can be saved, if that is so.
export const store = {view: null, blocked: "", alerts: [], pending: recall("pending") ?? []};
const listeners = [];
let saved = null;
let queue = Promise.resolve();

export const subscribe = (listener) => listeners.push(listener);
export const labelOf = (id) => store.view.labels.get(id) ?? null;
export const sameLabel = (a, b) => a === b || Boolean(a && b && a.length === b.length && a.every((name) => b.includes(name)));

// These values last as long as the tab, so that a reload loses neither an action nor the place.
export function recall(name) {
  try { return JSON.parse(sessionStorage.getItem(name)); } catch { return null; }
}

export function remember(name, value) {
  try { sessionStorage.setItem(name, JSON.stringify(value)); } catch { /* The browser may forbid it. */ }
}

// An alert with a `version` is about those labels, and goes away when they change.
export function warn(text, {actionId, version} = {}) {
  store.alerts = [{text, actionId, version}, ...store.alerts.filter((other) => other.text !== text)];
  publish();
}

export function dismissAlerts(isStale = () => true) {
  store.alerts = store.alerts.filter((alert) => !isStale(alert));
  publish();
}

export async function request(route, body) {
  const options = body && {method: "POST", headers: {"Content-Type": "application/json"}, body: JSON.stringify(body)};
  let response, text;
  try {
    response = await fetch(route, options);
    text = await response.text();
  } catch {
    throw new Error(STOPPED);
  }
  const result = response.headers.get("content-type")?.includes("json") ? JSON.parse(text) : {};
  if (response.ok) return result;
  throw new Error(typeof result.detail === "string" ? result.detail : "The server failed. Its terminal has the cause.");
}

// Returns a promise of whether the action was saved.
export function act(details) {
  if (store.blocked) {
    warn(`Not saved: ${details.text}.`);
    return Promise.resolve(false);
  }
  const action = {...details, text: [...details.text].slice(0, 300).join("").replace(/\p{Surrogate}/gu, "?"), id: crypto.getRandomValues(new Uint32Array(4)).join("-"), file: saved.file};
  remember("pending", store.pending = [...store.pending, action]);
  publish();
  return inTurn(() => send(action));
}

// This also waits for all actions so far.
export const refresh = () => inTurn(fetchState);

export async function start() {
  for (const action of store.pending) inTurn(() => send(action));
  addEventListener("beforeunload", (event) => { if (store.pending.length) event.preventDefault(); });
  for (await refresh(); !saved; await refresh()) await sleep(POLL_MILLISECONDS);
  (async () => { for (;;) await sleep(POLL_MILLISECONDS).then(refresh); })();
}

function inTurn(work) {
  const result = queue.then(work);
  queue = result.catch(console.error);
  return result;
}

async function fetchState() {
  try {
    accept(await request("state"));
  } catch (error) {
    store.blocked = error.message;
  }
  publish();
}

function accept(state) {
  store.blocked = saved && saved.file !== state.file ? OTHER_FILE : "";
  if (store.blocked) return;
  saved = state;
  // An action may have been saved although its response was lost.
  store.alerts = store.alerts.filter(({actionId}) => !state.history.some(({id}) => id === actionId));
  store.alerts = store.alerts.filter(({version}) => !version || version === state.version);
}

// The server applies an action only once, so it is safe to send it again.
async function post(action) {
  for (const delay of store.blocked ? [] : RETRY_MILLISECONDS) {
    try {
      return await request("actions", action);
    } catch (error) {
      if (error.message !== STOPPED) throw error;
      await sleep(delay);
    }
  }
  return request("actions", action);
}

async function send(action) {
  let state, failure;
  try {
    accept(state = await post(action));
  } catch (error) {
    failure = error.message;
    await fetchState();
  }
  remember("pending", store.pending = store.pending.filter((other) => other !== action));
  if (failure) warn(`Not saved: ${action.text}. ${failure === store.blocked ? "" : failure}`, {actionId: action.id});
  else if (state.notice) warn(state.notice);
  else publish();
  return !failure;
}

function publish() {
  if (saved) {
    const labels = new Map(Object.entries(saved.labels));
    store.view = {...saved, labels, skipped: new Set(saved.skipped), confirmed: new Set(saved.confirmed), history: [...saved.history]};
    for (const action of store.pending) preview(store.view, action);
  }
  for (const listener of listeners) listener();
}

function preview(view, action) {
  const set = (id, label) => label ? view.labels.set(id, label) : view.labels.delete(id);
  if (action.type === "label" || action.type === "skip") {
    if (view.history.some(({id}) => id === action.id)) return;
    view.history.push({changes: [], inputs: [], ...action});
    for (const {id, after} of action.changes ?? []) set(id, after);
    for (const id of action.inputs ?? []) view.skipped.add(id);
  } else if (action.type === "undo" && view.history.at(-1)?.id === action.step) {
    const step = view.history.pop();
    for (const {id, before, after} of step.changes) if (sameLabel(view.labels.get(id) ?? null, after)) set(id, before);
    for (const id of step.inputs) view.skipped.delete(id);
  }
}
