// An operator's client of a Gateway, as its own web page is.
import { until } from "./creel.mjs";

export async function connectOperator(t, rig, displayName = "Test operator") {
  const socket = new WebSocket(rig.url.replace("http", "ws"));
  t.after(() => socket.close());
  const frames = [];
  socket.addEventListener("message", ({ data }) => frames.push(JSON.parse(data)));
  const take = (what, fits) =>
    until(what, () => {
      const index = frames.findIndex(fits);
      return index >= 0 && frames.splice(index, 1)[0];
    });
  const next = async (name, fits = () => true) =>
    (await take(name, ({ event, payload }) => event === name && fits(payload))).payload;

  async function request(method, params) {
    const id = crypto.randomUUID();
    socket.send(JSON.stringify({ type: "req", id, method, params }));
    const { ok, payload, error } = await take(method, (frame) => frame.type === "res" && frame.id === id);
    if (!ok) throw new Error(`${method}: ${JSON.stringify(error)}`);
    return payload;
  }

  /** Types into a chat, and gives the reply. */
  async function say(sessionKey, message) {
    const { runId } = await request("chat.send", { sessionKey, message, idempotencyKey: crypto.randomUUID() });
    return JSON.stringify(await next("chat", (chat) => chat.runId === runId && chat.state !== "delta" && chat.message));
  }

  await next("connect.challenge");
  await request("connect", {
    minProtocol: 4,
    maxProtocol: 4,
    client: { id: "gateway-client", displayName, version: "1", platform: process.platform, mode: "backend" },
    role: "operator",
    scopes: ["operator.admin"],
    caps: ["plugin-approvals"],
    auth: { token: rig.token },
  });
  return { next, request, say };
}
