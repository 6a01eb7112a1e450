// The before/after slider. Its position is stored on `element`, which persists across frames.
const KEY_INCREMENTS = { ArrowLeft: -0.05, ArrowRight: 0.05 };
let splitFraction = 0.5;

function setSplit(fraction) {
  splitFraction = Math.min(Math.max(fraction, 0), 1);
  element.style.setProperty("--split", `${splitFraction * 100}%`);
}

function moveSplitToPointer(event) {
  const bounds = element.querySelector(".wipe").getBoundingClientRect();
  setSplit((event.clientX - bounds.left) / bounds.width);
}

element.addEventListener("pointerdown", (event) => {
  if (!event.target.closest(".wipe")) return;
  element.setPointerCapture(event.pointerId);
  moveSplitToPointer(event);
});
element.addEventListener("pointermove", (event) => {
  if (element.hasPointerCapture(event.pointerId)) moveSplitToPointer(event);
});
element.addEventListener("keydown", (event) => {
  const increment = KEY_INCREMENTS[event.key];
  if (increment) setSplit(splitFraction + increment);
});
