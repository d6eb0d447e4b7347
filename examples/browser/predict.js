// This runs the ONNX export of an image run on a file or on the camera's frames.
const element = (id) => document.getElementById(id);
const canvas = element("picture");
const context = canvas.getContext("2d", {willReadFrequently: true, colorSpace: "srgb"});
let session;
let camera = null;
let lastRun = Promise.resolve();

// The export resizes the image itself, so it takes the pixels as they are: [1, height, width, 3].
function pixelsOf(source, width, height) {
  Object.assign(canvas, {width, height});
  context.fillStyle = "white";  // `predict` also shows transparent parts as white.
  context.fillRect(0, 0, width, height);
  context.drawImage(source, 0, 0);
  const rgba = context.getImageData(0, 0, width, height).data;
  const rgb = new Uint8Array(3 * width * height).map((_, at) => rgba[at + Math.floor(at / 3)]);
  return new ort.Tensor("uint8", rgb, [1, height, width, 3]);
}

function show(outputs) {
  const value = (name) => outputs[name]?.data[0];
  const details = [];
  if ("anomalous" in outputs) {
    element("label").textContent = value("anomalous") ? "Anomalous" : "Looks good";
    details.push(`The anomaly score is ${value("anomaly_score").toFixed(3)}.`);
  } else if ("label" in outputs) {
    element("label").textContent = value("label");
    details.push(`The confidence is ${Math.floor(100 * value("confidence"))}%.`);
  } else {
    element("label").textContent = Array.from(outputs.scores.data, (x) => x.toPrecision(3)).join(", ");
  }
  if ("decision" in outputs) details.push(`Given the costs, the decision is ${value("decision")}.`);
  if (value("unfamiliar")) details.push("This is unlike the training data, so do not trust it.");
  element("details").textContent = details.join(" ");
}

// A session runs one input at a time, so each call waits for the one before it.
function predict(source, width, height) {
  const images = pixelsOf(source, width, height);
  lastRun = lastRun.catch(() => {}).then(() => session.run({images})).then(show);
  return lastRun;
}

function stopCamera() {
  camera?.getTracks().forEach((track) => track.stop());
  camera = null;
  element("camera").textContent = "Use the camera";
}

async function predictFile(file) {
  stopCamera();
  element("label").textContent = element("details").textContent = "";
  // Like `predict`, this applies the EXIF rotation, and the canvas converts the colours to sRGB.
  const image = await createImageBitmap(file, {imageOrientation: "from-image"});
  await predict(image, image.width, image.height);
}

async function predictFrames() {
  const stream = await navigator.mediaDevices.getUserMedia({video: {facingMode: "environment"}});
  stopCamera();
  camera = stream;
  element("camera").textContent = "Stop the camera";
  const video = Object.assign(document.createElement("video"), {srcObject: stream, playsInline: true});
  await video.play();
  while (camera === stream) {
    await predict(video, video.videoWidth, video.videoHeight);
    await new Promise(requestAnimationFrame);
  }
}

async function reportingErrors(advice, work) {
  try {
    element("status").textContent = "Working…";
    await work();
    element("status").textContent = "Ready.";
  } catch (error) {
    element("status").textContent = `${advice} (${error.message ?? error})`;
  }
}

element("file").onchange = ({target: {files: [file]}}) =>
  file && reportingErrors("This file cannot be read as a picture.", () => predictFile(file));
element("camera").onclick = () =>
  camera ? stopCamera() : reportingErrors("The camera cannot be used.", predictFrames);

await reportingErrors("Run `npm install` here, and export the run as ensemble.onnx beside this page.", async () => {
  session = await ort.InferenceSession.create("ensemble.onnx");
  element("file").disabled = element("camera").disabled = false;
});
