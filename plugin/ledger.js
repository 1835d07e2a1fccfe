// The calls that were checked and whose outcome has not come yet.
import { isDeepStrictEqual } from "node:util";

/** @import { Call, ToolEvent } from "./types.js" */
/**
 * @typedef {object} Checked
 * @property {Call} call
 * @property {boolean} [cannotWait]
 * @property {string} [client] The client that carries it out, when OpenClaw runs the turn in one.
 * @property {number | null} [decision] The entry that permitted it; null if it was let through with none.
 * @property {string} [voucher] It is added to the parameters of a call to one of Creel's own tools.
 * @property {() => void} [release]
 */

/** Calls over `/tools/invoke` never get an outcome, so the oldest entries are dropped. */
const MAX_OPEN_CALLS = 4096;

export class Ledger {
  /** @type {Map<Checked, string>} */
  #keys = new Map();
  /** @type {Map<string, Checked[]>} */
  #open = new Map();

  /**
   * @param {ToolEvent} event
   * @param {Checked} checked
   */
  add(event, checked) {
    const key = keyOf(event);
    this.#keys.set(checked, key);
    this.#open.set(key, [...(this.#open.get(key) ?? []), checked]);
    if (this.#keys.size > MAX_OPEN_CALLS) this.#remove(this.#keys.keys().next().value);
  }

  /**
   * Takes out the call that an outcome belongs to. Some providers give every call the same id.
   * @param {ToolEvent} event
   * @returns {{ checked?: Checked, isSame: boolean }}
   */
  take(event) {
    const candidates = this.#open.get(keyOf(event)) ?? [];
    const same = candidates.find(({ call, voucher }) =>
      isDeepStrictEqual(voucher ? { ...call.params, creel_voucher: voucher } : call.params, event.params),
    );
    const checked = same ?? candidates[0];
    this.#remove(checked);
    return { checked, isSame: same !== undefined };
  }

  /** @param {Checked | undefined} checked */
  #remove(checked) {
    const key = checked && this.#keys.get(checked);
    if (!checked || key === undefined) return;
    this.#keys.delete(checked);
    const others = this.#open.get(key)?.filter((other) => other !== checked) ?? [];
    if (others.length > 0) this.#open.set(key, others);
    else this.#open.delete(key);
  }
}

/** @param {ToolEvent} event */
function keyOf(event) {
  return event.toolCallId ?? event.toolName;
}
