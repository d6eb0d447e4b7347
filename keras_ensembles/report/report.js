{% include "pictures.js" %}

// The slider shows the misses and the false alarms at each threshold that a flag can set.
const element = (name) => document.getElementById(`threshold-${name}`);
const choices = JSON.parse(document.getElementById("thresholds")?.dataset.choices ?? "[]");
const share = (count, total) => `${count} of ${total} (${(100 * count / total).toFixed(1)}%)`;

function showStep() {
  const choice = choices[element("class").selectedIndex];
  const [threshold, misses, falseAlarms, flag] = choice.steps[element("step").valueAsNumber];
  element("value").textContent = threshold.toPrecision(3);
  element("misses").textContent = share(misses, choice.positives);
  element("false-alarms").textContent = share(falseAlarms, choice.negatives);
  element("flag").textContent = flag;
  element("step").ariaValueText = `${misses} missed, ${falseAlarms} false alarms`;
}

// The slider starts where the shares of misses and of false alarms add up to the least.
function showClass() {
  const {steps, positives, negatives} = choices[element("class").selectedIndex];
  const errors = steps.map(([, misses, falseAlarms]) => misses / positives + falseAlarms / negatives);
  Object.assign(element("step"), {max: steps.length - 1, value: errors.indexOf(Math.min(...errors))});
  showStep();
}

if (choices.length) {
  element("step").oninput = showStep;
  element("class").onchange = showClass;
  showClass();
}
