// The cards of the Approvals page. An answer must reach the card that was read, so a card is never redrawn, new ones
// go to the end, and one that has ended keeps its place until it is cleared.
import { byId } from "./live.js";

/** A card that has just appeared or moved takes no answer for this long. */
const SETTLE_MS = 500;
/** How long the last answer stays in sight, once nothing waits. */
const LINGER_MS = 4000;
const WAITING = ".hold:not(.ended)";

/** @typedef {import("./console.js").Reply} Reply */

export class Queue {
  /** @type {HTMLElement | undefined} */
  #selected;
  /** @type {Set<Element>} Those whose answer is on its way. */
  #answering = new Set();
  /** @type {Set<string>} A page that was fetched before an answer still has its card. */
  #ended = new Set();
  #lingering = 0;
  #opinions = "";

  constructor(/** @type {HTMLElement} */ list) {
    this.list = list;
    this.#select(this.#cards(WAITING)[0]);
    list.addEventListener("focusin", ({ target }) => this.#select(this.#cardOf(target)));
    byId("clear").addEventListener("click", () => this.#clear(".ended"));
    document.addEventListener("keydown", (event) => this.#press(event));
  }

  update(/** @type {Document} */ page) {
    for (const card of this.#cards(WAITING)) {
      if (page.getElementById(card.id) || this.#answering.has(card)) continue;
      this.#end(card, "plain", "No longer waiting: it was answered elsewhere, withdrawn, or has expired.");
    }
    for (const card of page.querySelectorAll(WAITING)) {
      if (document.getElementById(card.id) || this.#ended.has(card.id)) continue;
      this.list.append(card);
      settle(card);
    }
    // A reviewer's opinion or a helper's reply comes later, and moves the buttons below it.
    const opinions = this.#cards(".review, .task")
      .map((part) => (part.matches(".task") ? part.offsetHeight || "" : part.textContent))
      .join("");
    if (opinions !== this.#opinions) this.#cards(WAITING).forEach(settle);
    this.#opinions = opinions;
    // Nothing is under the pointer in a hidden tab, which may stay open for days.
    if (document.hidden) this.#clear(".ended:not(:has(.task > *, [name=note]:not(:placeholder-shown)))");
    this.#arrange();
  }

  /** Gives the reply if the hold still waits. @param {() => Promise<Reply>} send */
  async answer(/** @type {HTMLElement} */ card, /** @type {boolean} */ approves, send) {
    if (this.#answering.has(card)) return undefined;
    this.#answering.add(card);
    const reply = await send();
    this.#answering.delete(card);
    if (!reply.ok && ![404, 409].includes(reply.status)) return reply;
    // An approved proposal stays, and turns into the reply.
    card.classList.toggle("sent", reply.ok && !(approves && card.querySelector(".task")));
    if (reply.ok) this.#end(card, approves ? "allow" : "deny", reply.message);
    else this.#end(card, "ask", `Your answer did not count. ${reply.message}.`);
    return undefined;
  }

  #cards(/** @type {string} */ selector) {
    return /** @type {HTMLElement[]} */ ([...this.list.querySelectorAll(selector)]);
  }

  #cardOf(/** @type {EventTarget | null} */ target) {
    return this.#cards(".hold").find((card) => target instanceof Node && card.contains(target));
  }

  #select(/** @type {HTMLElement | undefined} */ card) {
    this.#selected?.classList.remove("selected");
    card?.classList.add("selected");
    this.#selected = card;
  }

  #end(/** @type {HTMLElement} */ card, /** @type {string} */ tone, /** @type {string} */ message) {
    // Whoever is typing a note keeps the field, or the next letters would be taken for shortcuts.
    if (card.querySelector("button:focus, [type=radio]:focus")) card.focus({ preventScroll: true });
    card.querySelectorAll("button, [type=radio]").forEach((control) => control.setAttribute("disabled", ""));
    card.classList.add("ended");
    card.querySelector(".ending")?.classList.add(tone);
    card.querySelector(".ending")?.replaceChildren(message);
    this.#ended.add(card.id);
    this.#arrange();
  }

  #arrange() {
    byId("no-holds").hidden = this.#cards(".hold").length > 0;
    byId("clear").hidden = this.#cards(".ended").length === 0;
    if (this.#cards(WAITING).length > 0 || this.#cards(".sent").length === 0) {
      clearTimeout(this.#lingering);
      this.#lingering = 0;
    } else this.#lingering ||= setTimeout(() => this.#clear(".sent"), LINGER_MS);
  }

  #clear(/** @type {string} */ selector) {
    this.#cards(selector).forEach((card) => card.remove());
    if (!this.#selected?.isConnected) this.#select(undefined);
    this.#cards(WAITING).forEach(settle);
    this.#arrange();
  }

  /** To the next card that waits, or with -1 to the one before. */
  #move(/** @type {1 | -1} */ step) {
    const cards = step > 0 ? this.#cards(".hold") : this.#cards(".hold").toReversed();
    const onward = this.#selected ? cards.slice(cards.indexOf(this.#selected) + 1) : cards;
    const card = [...onward, ...cards].find((other) => other.matches(WAITING));
    if (card) reveal(card);
  }

  #press(/** @type {KeyboardEvent} */ event) {
    const [key, card] = [event.key.toLowerCase(), this.#selected];
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || document.querySelector("dialog[open]"))
      return;
    if (event.target instanceof Element && event.target.matches("input:not([type=radio]), textarea")) {
      if (key === "escape" || key === "enter") this.#cardOf(event.target)?.focus({ preventScroll: true });
      return;
    }
    if (!/^[jkcnad123]$/.test(key)) return;
    event.preventDefault();
    if (key === "j" || key === "k") this.#move(key === "j" ? 1 : -1);
    else if (event.repeat) return;
    else if (key === "c") this.#clear(".ended");
    // A key answers only a card that is selected and in sight. Otherwise it brings one there.
    else if (!card?.matches(WAITING)) this.#move(1);
    else if (!isInSight(card)) reveal(card);
    else if (key === "n") /** @type {HTMLElement | null} */ (card.querySelector("[name=note]"))?.focus();
    else {
      const control = /** @type {HTMLElement | null} */ (card.querySelector(`[data-key="${key}"]`));
      control?.click();
      if (control?.matches("[type=radio]")) card.querySelector("footer")?.scrollIntoView({ block: "nearest" });
    }
  }
}

function isInSight(/** @type {Element} */ card) {
  const { top, bottom, height } = card.getBoundingClientRect();
  return Math.min(bottom, innerHeight) - Math.max(top, 0) >= Math.min(height, innerHeight) / 2;
}

function reveal(/** @type {HTMLElement} */ card) {
  card.focus({ preventScroll: true });
  card.scrollIntoView({ block: card.offsetHeight > innerHeight ? "start" : "nearest" });
  settle(card);
}

function settle(/** @type {Element} */ card) {
  const buttons = card.querySelectorAll("button[name=answer]");
  buttons.forEach((button) => button.setAttribute("disabled", ""));
  setTimeout(() => buttons.forEach((button) => button.toggleAttribute("disabled", card.matches(".ended"))), SETTLE_MS);
}
