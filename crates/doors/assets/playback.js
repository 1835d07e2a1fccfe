// Steps or plays through a session. The page holds one part of it; at either end, the next part is loaded.
import { byId } from "./live.js";

/** Each step lasts as long as it did, within these. */
const SHORTEST_MS = 700;
const LONGEST_MS = 3000;

const steps = /** @type {HTMLElement[]} */ ([...byId("steps").children]);
const position = /** @type {HTMLInputElement} */ (byId("position"));
const speed = /** @type {HTMLSelectElement} */ (byId("speed"));
const last = steps.length - 1;
let at = 0;
let timer = 0;

const partAt = (/** @type {string} */ side) => document.getElementById(side)?.getAttribute("href");

function show(/** @type {number} */ index) {
  at = index;
  for (const [number, step] of steps.entries()) {
    step.hidden = number > at;
    step.ariaCurrent = number === at ? "step" : null;
  }
  position.value = String(at + 1);
  byId("place").textContent = `${at + 1} of ${steps.length}${partAt("later") ? " in this part" : ""}`;
  steps[at].scrollIntoView({ block: "nearest" });
}

/** Past either end, the fragment tells the next part how to go on. */
function go(/** @type {number} */ index) {
  if (steps[index]) return show(index);
  const part = partAt(index < 0 ? "earlier" : "later");
  const state = new URLSearchParams({ speed: speed.value, resume: index < 0 ? "end" : timer ? "play" : "" });
  pause();
  if (part) location.assign(`${part}#${state}`);
}

function pause() {
  clearTimeout(timer);
  timer = 0;
  byId("action").textContent = "Play";
}

function play() {
  const gap = Number(steps[at + 1]?.dataset.ms ?? 0) - Number(steps[at].dataset.ms);
  const advance = () => {
    go(at + 1);
    if (timer) play();
  };
  timer = setTimeout(advance, Math.min(Math.max(gap, SHORTEST_MS), LONGEST_MS) / Number(speed.value));
  byId("action").textContent = "Pause";
}

function toggle() {
  if (timer) return pause();
  if (at === last && !partAt("later")) show(0);
  play();
}

function jump(/** @type {number} */ index) {
  pause();
  go(index);
}

/** @type {Record<string, () => void>} */
const KEYS = {
  ArrowLeft: () => jump(at - 1),
  ArrowRight: () => jump(at + 1),
  Home: () => jump(0),
  End: () => jump(last),
  " ": toggle,
};

function start() {
  byId("back").addEventListener("click", KEYS.ArrowLeft);
  byId("next").addEventListener("click", KEYS.ArrowRight);
  byId("play").addEventListener("click", toggle);
  position.addEventListener("input", () => jump(position.valueAsNumber - 1));
  document.addEventListener("keydown", (event) => {
    const isTaken = event.target === speed || (event.key === " " && event.target instanceof HTMLButtonElement);
    if (isTaken || event.altKey || event.ctrlKey || event.metaKey || !KEYS[event.key]) return;
    event.preventDefault();
    KEYS[event.key]();
  });
  const state = new URLSearchParams(location.hash.slice(1));
  speed.value = state.get("speed") ?? "";
  speed.value ||= "1";
  byId("player").hidden = false;
  show(state.get("resume") === "end" ? last : 0);
  if (state.get("resume") === "play") play();
}

if (steps.length > 0) start();
