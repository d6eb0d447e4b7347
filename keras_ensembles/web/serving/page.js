// The prediction page sends a form's row or some files, and shows a card for each prediction.
{% include "pictures.js" %}

const results = document.getElementById("results");
const fields = [...document.querySelectorAll("[data-column]")];
const SHOWN = 100;
const PART_FILES = 32, PART_BYTES = 24e6;  // Many pictures are sent in parts of up to this size.
const TYPING_MILLISECONDS = 300;
const formatNumber = (value) => value.toLocaleString("en", {maximumSignificantDigits: 4});
// This rounds down, since no prediction is certain.
const percent = (share) => `${Math.min(Math.floor(1000 * share) / 10, 99.9).toFixed(1)}%`;
let pending = new AbortController();

// Everything from the model or from a file goes in as text, never as markup.
function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), {textContent: text, className}));
}

function showRegression(card, result) {
  add(card, "h2", formatNumber(result.prediction));
  if (!("lower" in result)) return;
  add(card, "p", `From ${formatNumber(result.lower ?? -Infinity)} to ${formatNumber(result.upper ?? Infinity)}`);
  add(card, "p", "Nine times in ten, such a range holds the true value.", "note");
}

function showMultiLabel(card, result) {
  add(card, "h2", result.labels.join(", ") || "No tag");
  for (const tag of result.labels) add(card, "p", `${tag}: ${percent(result[`probability_${tag}`])}`);
  if (result.labels.length) add(card, "p", "Each percentage is the chance that the tag applies.", "note");
}

function showClassification(card, result, body) {
  const heading = result.flagged ? `Flagged: ${body.flagged_for}` : result.decision ?? result.label;
  add(card, "h2", heading);
  if (heading !== result.label) add(card, "p", `The likeliest class is ${result.label}.`);
  Object.assign(add(card, "meter"), {value: result.confidence, ariaLabel: "Confidence"});
  add(card, "p", `Confidence ${percent(result.confidence)}`);
  const disagreement = Math.round(100 * result.disagreement);
  const vote = disagreement ? ` ${disagreement}% of the models in the ensemble chose another.` : "";
  add(card, "p", `That is the estimated chance that this class is right.${vote}`, "note");
  if (result.prediction_set?.length > 1) {
    add(card, "p", `Unsure between: ${result.prediction_set.join(", ")}. Nine times in ten, such a list holds the true class.`, "warning");
  }
}

function showAnomaly(card, result, body) {
  add(card, "h2", result.anomalous ? "Anomalous" : "Looks good");
  add(card, "p", `Anomaly score ${formatNumber(result.anomaly_score)}, where the threshold is ${formatNumber(body.threshold)}`);
  add(card, "p", "The score says how far this is from the good examples.", "note");
}

function showRules(card, result, body) {
  if ("decision" in result) add(card, "p", `Decision, given the costs of mistakes: ${result.decision}`);
  if (result.flagged) add(card, "p", `It is flagged for ${body.flagged_for}, so that few cases are missed.`, "warning");
  if (result.accept === false) add(card, "p", "Too unsure to accept. Pass it to a person.", "warning");
}

// The effects add up to the difference between a typical row's prediction and this one's.
function showReasons(card, reasons) {
  const {unit, typical, total} = reasons[0];
  const isChance = unit.startsWith("probability of ");
  const digits = isChance ? {minimumFractionDigits: 1, maximumFractionDigits: 1} : {maximumSignificantDigits: 4};
  const amount = isChance ? percent : formatNumber;
  add(card, "p", `The ${unit} is ${amount(total)} here, and ${amount(typical)} for a typical example.`, "reasons");
  const table = add(card, "table", "", "reasons");
  const header = add(table, "tr");
  for (const text of ["Why", isChance ? "Points" : "Change"]) add(header, "th", text);
  for (const {column, value, effect} of reasons) {
    const row = add(table, "tr");
    add(row, "td", value === "" ? column : `${column}: ${value}`);
    add(row, "td", (isChance ? 100 * effect : effect).toLocaleString("en", {...digits, signDisplay: "exceptZero"}));
  }
}

function showCard(body, at, title) {
  const result = body.predictions[at], preview = body.previews[at], heatMap = body.heat_maps[at];
  const problems = body.problems[at] ?? [];
  const article = add(results, "article", "", "card");
  if (preview) Object.assign(add(article, "img", "", "thumb"), {alt: "The picture", src: preview, tabIndex: 0});
  if (heatMap) Object.assign(add(article, "img", "", "thumb"), {alt: "Heat map", src: heatMap, tabIndex: 0});
  const card = add(article, "div");
  if (title) add(card, "p", title, "note");
  if (body.audio[at]) Object.assign(add(card, "audio"), {controls: true, src: body.audio[at]});
  if (result.error) {
    add(card, "h2", "No prediction");
    const errors = problems.filter((problem) => problem.is_error).map((problem) => problem.message);
    for (const error of new Set([result.error, ...errors])) add(card, "p", error, "warning");
    return;
  }
  if ("prediction" in result) showRegression(card, result);
  else if ("labels" in result) showMultiLabel(card, result);
  else if ("anomalous" in result) showAnomaly(card, result, body);
  else showClassification(card, result, body);
  showRules(card, result, body);
  if (result.regions?.length) add(card, "p", "Each defect is in a blue frame.", "note");
  if (heatMap) add(card, "p", "The second picture is red and yellow where the input matters most. Click a picture to enlarge it.", "note");
  if (result.note && !problems.length) add(card, "p", result.note, "warning");
  for (const {column, message} of problems) add(card, "p", `${column}: ${message}`, "warning");
  if (body.reasons?.length) showReasons(card, body.reasons);
  // A defect is meant to be unlike the good examples.
  if (result.unfamiliar && !result.anomalous && !problems.some((problem) => problem.is_out_of_distribution)) {
    add(card, "p", "This is unlike the training data, so do not trust the prediction.", "warning");
  }
}

function markFields(problems) {
  for (const field of fields) {
    const problem = problems.find(({column}) => column === field.dataset.column);
    field.setAttribute("aria-invalid", Boolean(problem?.is_error));
    document.getElementById(`${field.id}-problem`).textContent = problem?.message ?? "";
  }
}

function showResponses(bodies, status, isForm) {
  const count = bodies.reduce((sum, body) => sum + body.predictions.length, 0);
  status.textContent = count > SHOWN ? `The first ${SHOWN} of ${count} predictions. ` : "";
  if (count > 1) {
    const parts = bodies.map(({csv}, at) => at ? csv.slice(csv.indexOf("\n") + 1) : csv);
    const href = URL.createObjectURL(new Blob(parts, {type: "text/csv"}));
    Object.assign(add(status, "a", `Download all ${count} as a CSV file`), {href, download: "predictions.csv"});
  }
  const places = bodies.flatMap((body) => body.predictions.map((_, at) => [body, at]));
  for (const [body, at] of places.slice(0, SHOWN)) {
    const {input} = body.predictions[at];
    showCard(body, at, isForm ? "" : fields.length && /^\d+$/.test(input) ? `Row ${at + 1}` : input);
  }
  if (isForm) markFields(bodies[0].problems[0]);
}

async function post(request, signal) {
  const encoding = document.getElementById("encoding")?.value;
  const address = `predict?page=true${encoding && !request.headers ? `&encoding=${encoding}` : ""}`;
  const response = await fetch(address, {method: "POST", signal, ...request}).catch(() => {
    throw new Error("The server does not respond. Start its command again, and then try once more.");
  });
  const body = await response.json().catch(() => ({detail: "The server failed. Its terminal has the cause."}));
  if (!response.ok) throw new Error(body.detail);
  return body;
}

// Removes the answer on the page, and returns the signal that the next one is out of date.
function clear() {
  pending.abort();
  results.replaceChildren();
  markFields([]);
  return (pending = new AbortController()).signal;
}

async function predict(requests, isForm = false, scrolls = true) {
  const signal = clear(), status = add(results, "p", "Working…", "note"), bodies = [];
  try {
    for (const request of requests) {
      if (requests.length > 1) status.textContent = `Working on part ${bodies.length + 1} of ${requests.length}…`;
      bodies.push(await post(request, signal));
    }
    if (!signal.aborted) showResponses(bodies, status, isForm);
  } catch (error) {
    Object.assign(status, {textContent: error.message.replaceAll("`", ""), className: "warning"});
    if (error.message.includes("encoding")) document.getElementById("encodings")?.removeAttribute("hidden");
  }
  if (scrolls && !signal.aborted) (results.querySelector("article") ?? status).scrollIntoView({block: "nearest"});
}

let lastFiles = [];

// A table must arrive together with the pictures that it names. Pictures alone can go in parts.
function send(files) {
  const requests = [];
  let count = 0, bytes = 0;
  for (const [file, name] of lastFiles = files) {
    const isFull = !fields.length && (count >= PART_FILES || bytes + file.size > PART_BYTES);
    if (isFull || !requests.length) {
      requests.push({body: new FormData()});
      [count, bytes] = [0, 0];
    }
    requests.at(-1).body.append("files", file, name);
    [count, bytes] = [count + 1, bytes + file.size];
  }
  if (requests.length) return predict(requests);
  clear();
  add(results, "p", "No file was found there.", "warning");
}

// Returns each file in or below the dropped entries, with its path. Hidden files are left out.
async function filesOf(entries) {
  const found = [];
  for (const entry of entries.filter(({name}) => !/^(\.|thumbs\.db$|desktop\.ini$)/i.test(name))) {
    if (entry.isFile) {
      found.push([await new Promise((...settle) => entry.file(...settle)), entry.fullPath.slice(1)]);
      continue;
    }
    const reader = entry.createReader(), read = () => new Promise((...settle) => reader.readEntries(...settle));
    for (let part = await read(); part.length; part = await read()) found.push(...await filesOf(part));
  }
  return found.sort(([, first], [, second]) => first.localeCompare(second));
}

const withNames = (files) => [...files].map((file) => [file, file.name]);
const dataUrl = (file) => new Promise((resolve) => {
  const reader = Object.assign(new FileReader(), {onload: () => resolve(reader.result)});
  reader.readAsDataURL(file);
});

async function sendForm(scrolls) {
  const row = Object.create(null);
  for (const field of fields) {
    row[field.dataset.column] = field.files?.length ? await dataUrl(field.files[0]) : field.value;
  }
  predict([{headers: {"Content-Type": "application/json"}, body: JSON.stringify({rows: [row]})}], true, scrolls);
}

document.getElementById("files").onchange = (event) => {
  if (event.target.files.length) send(withNames(event.target.files));
  event.target.value = "";  // This way the same file can be chosen again.
};
document.getElementById("encoding")?.addEventListener("change", () => send(lastFiles));
document.ondragover = (event) => event.preventDefault();
document.ondrop = async (event) => {
  event.preventDefault();
  const entries = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  send(entries.length ? await filesOf(entries) : withNames(event.dataTransfer.files));
};

// After the first answer, the page follows every change of a field.
let isLive = false, typing;
document.getElementById("row")?.addEventListener("submit", (event) => {
  event.preventDefault();
  clearTimeout(typing);
  isLive = true;
  sendForm(true);
});
// Enter sends a text as it does any other field, and Shift with Enter starts a new line.
document.getElementById("row")?.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || !event.target.matches("textarea")) return;
  event.preventDefault();
  event.target.form.requestSubmit();
});
document.getElementById("row")?.addEventListener("input", () => {
  clear();
  clearTimeout(typing);
  if (isLive) typing = setTimeout(sendForm, TYPING_MILLISECONDS, false);
});
