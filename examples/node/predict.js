// Prints the label and the confidence of each photo: node predict.js ensemble.onnx PHOTO...
import sharp from "sharp";

process.env.ORT_DISABLE_TELEMETRY = "1";  // The runtime reads this as it is imported.
const {InferenceSession, Tensor} = await import("onnxruntime-node");

const [model, ...photos] = process.argv.slice(2);
const session = await InferenceSession.create(model);
for (const photo of photos) {
  // The export takes upright sRGB pixels of any size, and resizes them itself.
  const {data, info} = await sharp(photo)
    .rotate().flatten({background: "white"}).toColourspace("srgb").raw().toBuffer({resolveWithObject: true});
  const images = new Tensor("uint8", data, [1, info.height, info.width, 3]);
  const {label, confidence} = await session.run({images}, ["label", "confidence"]);
  console.log(`${label.data[0]}\t${confidence.data[0].toFixed(4)}`);
}
