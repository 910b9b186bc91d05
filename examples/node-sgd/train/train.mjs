// Data-parallel logistic regression: is a point inside a circle? Each rank holds its own share of the points.
import { writeFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { joinGroup, rank, worldSize } from "./collective.mjs";

/** @typedef {{ features: number[], label: number }} Sample */

const { values: options } = parseArgs({
  options: { steps: { type: "string", default: "400" }, rate: { type: "string", default: "2" } },
});
const TRAINING_POINTS = 6000;

/**
 * Points spread evenly over a square, the same on every machine.
 * @type {(index: number) => Sample}
 */
function sample(index) {
  const [x, y] = [((index * 0.7548776662) % 1) * 4 - 2, ((index * 0.569840291) % 1) * 4 - 2];
  return { features: [1, x, y, x * x, y * y], label: Math.hypot(x - 0.4, y + 0.2) < 1.3 ? 1 : 0 };
}

/** @type {(weights: number[], point: Sample) => number} */
function predict(weights, { features }) {
  return 1 / (1 + Math.exp(-features.reduce((sum, value, i) => sum + value * (weights[i] ?? 0), 0)));
}

const share = Array.from({ length: TRAINING_POINTS }, (_, i) => sample(i)).filter((_, i) => i % worldSize === rank);
console.log(`rank ${rank} of ${worldSize} holds ${share.length} points`);

const group = await joinGroup();
let weights = [0, 0, 0, 0, 0];
for (let step = 1; step <= Number(options.steps); step++) {
  let loss = 0;
  let gradient = weights.map(() => 0);
  for (const point of share) {
    const chance = predict(weights, point);
    loss -= Math.log(point.label ? chance : 1 - chance);
    gradient = gradient.map((sum, i) => sum + (chance - point.label) * (point.features[i] ?? 0));
  }
  const [meanLoss = 0, ...mean] = (await group.sum([loss, ...gradient])).map((sum) => sum / TRAINING_POINTS);
  weights = weights.map((weight, i) => weight - Number(options.rate) * (mean[i] ?? 0));
  if (step === 1 || step % 100 === 0) console.log(`step ${step}: loss ${meanLoss.toFixed(4)}`);
}
group.close();

const unseen = Array.from({ length: 1000 }, (_, i) => sample(TRAINING_POINTS + i));
const right = unseen.filter((point) => Math.round(predict(weights, point)) === point.label).length;
console.log(`weights: ${weights.map((weight) => weight.toFixed(4)).join(" ")}`);
console.log(`accuracy on ${unseen.length} unseen points: ${((100 * right) / unseen.length).toFixed(1)}%`);
if (rank === 0) {
  writeFileSync("model.json", JSON.stringify({ weights }));
  writeFileSync("metrics.json", JSON.stringify({ accuracy: right / unseen.length }));
}
