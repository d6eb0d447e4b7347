// The Train view trains a model, says how good it is, and lets the user try it and download it.
import {$, make, setEnabled, setLines, setText} from "./dom.js";
import {dismissAlerts, refresh, request, store, warn} from "./store.js";

const frame = $("#try");
const exportButtons = [...document.querySelectorAll("[data-format]")];
let framedVersion = null;
let wantedFormat = null;

// The first refresh waits for the labels that are still being saved.
async function command(route) {
  await refresh();
  dismissAlerts(({version}) => version);
  const {version} = store.view;
  const isAccepted = await request(route, {}).then(() => true, (error) => warn(error.message, {version}));
  await refresh();
  return isAccepted;
}

const download = (format) => make("a", {href: `export/${format}`, download: ""}).click();

function showJob(element, job, endings) {
  const [bar, status, warnings] = element.children, isRunning = job?.status === "running";
  bar.hidden = !isRunning;
  if (isRunning && job.fraction !== null) bar.value = job.fraction;
  else bar.removeAttribute("value");
  const texts = {running: `${job?.text}…`, failed: `That failed: ${job?.text}`, ...endings};
  setText(status, texts[job?.status] ?? endings.done);
  status.classList.toggle("warning", job?.status === "failed");
  setLines(warnings, job?.warnings ?? []);
}

function update() {
  const {job, model, run_dir: runDir} = store.view, isRunning = job?.status === "running";
  const training = job?.task === "train" ? job : null, exporting = job?.task === "export" ? job : null;
  setText($("#run-dir"), runDir);
  setEnabled($("#start-training"), !isRunning);
  setEnabled($("#cancel-training"), isRunning && training !== null);
  let done = "There is no model yet.";
  if (model) done = model.is_current ? "The model is trained on your present labels." : "Your labels have changed since this model was trained. Train again to use them.";
  showJob($("#training"), training, {done, cancelled: `Training was cancelled. ${done}`});
  showJob($("#exporting"), exporting, {done: exporting ? "The file is ready. If your browser has not saved it, click its button again." : "", cancelled: "The export was cancelled."});
  $("#cancel-export").hidden = !(isRunning && exporting);
  for (const element of exportButtons) setEnabled(element, !isRunning);

  $("#model").hidden = !model;
  if (!model) return;
  setLines($("#alarms"), model.alarms, "alarm");
  setText($("#headline"), model.headline);
  setText($("#download-size"), `Each holds the model's ${Math.max(1, Math.round(store.view.model_bytes / 1e6)).toLocaleString("en")} MB of weights.`);
  setText($("#advice"), model.advice);
  if (framedVersion !== model.version) frame.src = `try/?model=${framedVersion = model.version}`;
  if (wantedFormat && !isRunning) {
    if (model.downloads.includes(wantedFormat)) download(wantedFormat);
    wantedFormat = null;
  }
}

frame.onload = () => {
  const body = frame.contentDocument?.body;
  if (!body) return;
  body.classList.add("embedded");
  body.style.display = "flow-root";
  new frame.contentWindow.ResizeObserver(() => { frame.style.height = `${body.offsetHeight + 1}px`; }).observe(body);
};
$("#start-training").onclick = () => command("train");
$("#cancel-training").onclick = $("#cancel-export").onclick = () => command("cancel");
for (const element of exportButtons) {
  const {format} = element.dataset;
  element.onclick = async () => {
    if (store.view.model.downloads.includes(format)) download(format);
    else if (await command(`export/${format}`)) wantedFormat = format;
  };
}

export const trainView = {
  update,
  // A file that misses the frame is predicted all the same.
  drop: (files) => store.view.model && frame.contentWindow.send?.(files),
};
