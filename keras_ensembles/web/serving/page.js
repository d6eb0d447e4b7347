// The prediction page sends a form's row or some files, and shows a card for each prediction.
const results = document.getElementById("results");
const fields = [...document.querySelectorAll("[data-column]")];
const SHOWN = 100;
const formatNumber = (value) => Number(value.toPrecision(4)).toString();
// This rounds down, since no prediction is certain.
const percent = (share) => `${Math.min(Math.floor(1000 * share) / 10, 99.9)}%`;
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

function showClassification(card, result) {
  add(card, "h2", result.label);
  Object.assign(add(card, "meter"), {value: result.confidence, ariaLabel: "Confidence"});
  add(card, "p", `Confidence ${percent(result.confidence)}`);
  const disagreement = Math.round(100 * result.disagreement);
  const vote = disagreement ? ` ${disagreement}% of the models in the ensemble chose another.` : "";
  add(card, "p", `That is the estimated chance that this class is right.${vote}`, "note");
  if (result.prediction_set?.length > 1) {
    add(card, "p", `Unsure between: ${result.prediction_set.join(", ")}. Nine times in ten, such a list holds the true class.`, "warning");
  }
}

function showAnomaly(card, result) {
  add(card, "h2", result.anomalous ? "Anomalous" : "Looks good");
  add(card, "p", `Anomaly score ${formatNumber(result.anomaly_score)}`);
  add(card, "p", "The score says how far the most unusual spots are from anything in the good images.", "note");
}

function showRules(card, result) {
  if ("decision" in result) add(card, "p", `Decision, given the costs of mistakes: ${result.decision}`);
  if (result.flagged) add(card, "p", "Flagged, to reach the recall that was asked for.", "warning");
  if (result.accept === false) add(card, "p", "Too unsure to accept. Pass it to a person.", "warning");
}

function showCard(result, title, preview, heatMap, problems) {
  const article = add(results, "article", "", "card");
  if (preview) Object.assign(add(article, "img"), {alt: "", src: preview});
  if (heatMap) Object.assign(add(article, "img", "", "thumb"), {alt: "Heat map", src: heatMap, tabIndex: 0});
  const card = add(article, "div");
  if (title) add(card, "p", title, "note");
  if (result.error) {
    add(card, "h2", "No prediction");
    const errors = problems.filter((problem) => problem.is_error).map((problem) => problem.message);
    for (const error of new Set([result.error, ...errors])) add(card, "p", error, "warning");
    return;
  }
  if ("prediction" in result) showRegression(card, result);
  else if ("labels" in result) showMultiLabel(card, result);
  else if ("anomalous" in result) showAnomaly(card, result);
  else showClassification(card, result);
  showRules(card, result);
  if (heatMap) add(card, "p", "The second picture is yellow where the image matters most. Click it to enlarge it.", "note");
  for (const {column, message} of problems) add(card, "p", `${column}: ${message}`, "warning");
  if (result.unfamiliar && !problems.some((problem) => problem.is_out_of_distribution)) {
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

function showResponse(body, status, isForm) {
  const count = body.predictions.length;
  status.textContent = count > SHOWN ? `The first ${SHOWN} of ${count} predictions. ` : "";
  if (count > 1) {
    const href = URL.createObjectURL(new Blob([body.csv], {type: "text/csv"}));
    Object.assign(add(status, "a", `Download all ${count} as a CSV file`), {href, download: "predictions.csv"});
  }
  body.predictions.slice(0, SHOWN).forEach((result, at) => {
    const isRow = fields.length && /^\d+$/.test(result.input);
    const title = isForm ? "" : isRow ? `Row ${at + 1}` : result.input;
    showCard(result, title, body.previews[at], body.heat_maps[at], body.problems[at] ?? []);
  });
  if (isForm) markFields(body.problems[0]);
}

async function predict(request, isForm = false) {
  pending.abort();
  const {signal} = pending = new AbortController();
  results.replaceChildren();
  markFields([]);
  const status = add(results, "p", "Working…", "note");
  try {
    const response = await fetch("predict?page=true", {method: "POST", signal, ...request}).catch(() => {
      throw new Error("The server does not respond. Start its command again, and then try once more.");
    });
    const body = await response.json().catch(() => ({detail: "The server failed. Its terminal has the cause."}));
    if (!response.ok) throw new Error(body.detail);
    if (!signal.aborted) showResponse(body, status, isForm);
  } catch (error) {
    Object.assign(status, {textContent: error.message, className: "warning"});
  }
  if (!signal.aborted) (results.querySelector("article") ?? status).scrollIntoView({block: "nearest"});
}

function send(files) {
  const body = new FormData();
  for (const file of files) body.append("files", file);
  if (files.length) predict({body});
}

const dataUrl = (file) => new Promise((resolve) => {
  const reader = Object.assign(new FileReader(), {onload: () => resolve(reader.result)});
  reader.readAsDataURL(file);
});
document.getElementById("files").onchange = (event) => {
  send(event.target.files);
  event.target.value = "";  // This way the same file can be chosen again.
};
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => { event.preventDefault(); send(event.dataTransfer.files); };
document.getElementById("row")?.addEventListener("submit", async (event) => {
  event.preventDefault();
  const row = Object.create(null);
  for (const field of fields) {
    row[field.dataset.column] = field.files?.length ? await dataUrl(field.files[0]) : field.value;
  }
  predict({headers: {"Content-Type": "application/json"}, body: JSON.stringify({rows: [row]})}, true);
});
