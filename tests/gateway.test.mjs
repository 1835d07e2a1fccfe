// Creel on a real OpenClaw Gateway. The calls really run, so all are harmless.
import "./gateway/calls.mjs";
import "./gateway/console.mjs";
import "./gateway/dispatch.mjs";
import "./gateway/flow.mjs";
import "./gateway/people.mjs";
import "./gateway/recording.mjs";
import "./gateway/proxy.mjs";
import "./gateway/sandbox.mjs";
import "./gateway/servers.mjs";
import "./gateway/skills.mjs";
import "./gateway/reviewer.mjs";
import "./gateway/undo.mjs";
import "./gateway/devices.mjs";
import "./gateway/upkeep.mjs";
