// Sends the pages' forms with the login's key, and starts the live updates.
import { byId, follow, goToLogin, refresh } from "./live.js";
import { Queue } from "./queue.js";

/** Unlike a cookie, this storage belongs to one port. */
const KEY = "creel-key";
const TOAST_MS = 6000;

/** @typedef {{ ok: boolean, status: number, message: string, html?: string }} Reply */

function keepKey() {
  const offered = new URLSearchParams(location.hash.slice(1)).get("key");
  if (!offered) return;
  if (offered.startsWith(`${byId("shell").dataset.login}.`)) localStorage.setItem(KEY, offered);
  history.replaceState(null, "", location.pathname + location.search);
}

/** @returns {Promise<Reply>} */
async function send(/** @type {string} */ url, body = new URLSearchParams()) {
  try {
    const response = await fetch(url, { method: "POST", body, headers: { [KEY]: localStorage.getItem(KEY) ?? "" } });
    const { ok, status, headers } = response;
    const type = headers.get("content-type") ?? "";
    if (ok && type.startsWith("text/html")) return { ok, status, message: "", html: await response.text() };
    const said = type.startsWith("application/json") ? await response.json() : { error: await response.text() };
    const message = said.message ?? said.error;
    return { ok, status, message: message.charAt(0).toUpperCase() + message.slice(1) };
  } catch {
    return { ok: false, status: 0, message: "Creel does not answer. Run `creel status` on its machine." };
  }
}

let toastTimer = 0;
function toast(/** @type {Reply} */ { ok, message }) {
  const element = byId("toast");
  element.textContent = message;
  element.classList.toggle("deny", !ok);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.textContent = ""), ok ? TOAST_MS : 2 * TOAST_MS);
}

/** Gives the reason that was typed, or null if the person does not agree. @returns {Promise<string | null>} */
function confirmed(/** @type {HTMLElement} */ button, preview = "") {
  const dialog = /** @type {HTMLDialogElement} */ (byId("confirm"));
  const reason = /** @type {HTMLInputElement} */ (dialog.querySelector("input"));
  byId("question").textContent = button.dataset.confirm ?? "Add this rule?";
  byId("preview").innerHTML = preview;
  byId("consequence").textContent = button.dataset.consequence ?? "";
  byId("agree").textContent = [...button.childNodes].map((node) => (node instanceof Text ? node.data : "")).join("");
  byId("agree").classList.toggle("danger", button.matches(".danger"));
  reason.parentElement?.toggleAttribute("hidden", !("reason" in button.dataset));
  reason.value = dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue ? reason.value : null), { once: true });
  });
}

async function submit(/** @type {HTMLFormElement} */ form, /** @type {HTMLElement | null} */ button) {
  // Read first: a live update may replace the form while the question is open.
  const url = button?.getAttribute("formaction") ?? form.action;
  const body = new URLSearchParams([...new FormData(form, button)].map(([name, value]) => [name, String(value)]));
  // A change of rules is replayed first. A denial changes none.
  const previewed =
    button?.dataset.preview ?? form.querySelector("[data-preview]:checked")?.getAttribute("data-preview");
  const preview = previewed && body.get("answer") !== "deny" ? await send(previewed, body) : undefined;
  if (preview && preview.html === undefined) return toast(preview);
  if (button && (button.dataset.confirm || preview)) {
    const reason = await confirmed(button, preview?.html);
    if (reason === null) return;
    body.set("reason", reason);
  }
  const card = form.closest("article");
  if (queue && card) {
    const refused = await queue.answer(card, body.get("answer") === "approve", () => send(url, body));
    if (refused) toast(refused);
  } else {
    const reply = await send(url, body);
    if (reply.ok && "reloads" in form.dataset)
      return form.dataset.reloads ? location.assign(form.dataset.reloads) : location.reload();
    if (form.dataset.into) byId(form.dataset.into).innerHTML = reply.html ?? "";
    if (reply.html === undefined) toast(reply);
    if (reply.ok && "resets" in form.dataset) form.querySelectorAll("textarea").forEach((field) => (field.value = ""));
  }
  await refresh(true);
}

keepKey();
const queue = document.getElementById("queue") && new Queue(byId("queue"));

document.addEventListener("submit", (event) => {
  const form = /** @type {HTMLFormElement} */ (event.target);
  if ((event.submitter?.getAttribute("formmethod") ?? form.method) !== "post") return;
  event.preventDefault();
  void submit(form, event.submitter);
});

document.addEventListener("keydown", (event) => {
  const isSend = event.key === "Enter" && (event.ctrlKey || event.metaKey);
  if (isSend && event.target instanceof HTMLTextAreaElement) event.target.form?.requestSubmit();
});

byId("log-out").addEventListener("click", async () => {
  const reply = await send("/logout");
  if (reply.status === 0) return toast(reply);
  localStorage.removeItem(KEY);
  goToLogin();
});

// A browser opens few connections to one host, so of the hidden tabs only the queue keeps its stream.
follow({ whileHidden: Boolean(queue), onPage: (page) => queue?.update(page) });
