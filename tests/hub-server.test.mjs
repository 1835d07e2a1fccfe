// One replica of a hub, between its database, clients that stall, and a log system.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import net from "node:net";
import path from "node:path";
import { after, before, test } from "node:test";
import { Creel, until } from "./support/creel.mjs";
import { Team } from "./support/team.mjs";

const team = new Team();
const file = (name) => path.join(team.folder, name);
const sql = (query) => execFileSync("psql", [team.admin.env.CREEL_DATABASE, "-Atc", query], { encoding: "utf8" });
let port, replica, admin;

async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

const page = (place, options) =>
  fetch(`${replica.url}${place}`, { headers: { authorization: `Bearer ${admin}` }, ...options });

before(async () => {
  const key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes";
  const script = `for name in ca other; do openssl req -x509 ${key} -keyout $name.key -out $name.pem -subj /CN=$name; done
    openssl req ${key} -keyout own.key -out own.csr -subj /CN=localhost; echo subjectAltName=DNS:localhost > names
    openssl x509 -req -in own.csr -CA ca.pem -CAkey ca.key -set_serial 1 -extfile names -out own.pem
    printf 'local all all trust\\nhostssl all all 127.0.0.1/32 scram-sha-256\\n' > access
    chmod 600 own.key; [ "$(id -u)" != 0 ] || chown nobody own.key own.pem access`;
  execFileSync("sh", ["-ec", script], { cwd: team.folder, stdio: "ignore" });
  const spare = net.createServer();
  port = await listen(spare);
  spare.close();
  const settings = {
    port,
    listen_addresses: "127.0.0.1",
    ssl: "on",
    ssl_cert_file: file("own.pem"),
    ssl_key_file: file("own.key"),
    hba_file: file("access"),
  };
  team.options = Object.entries(settings).flatMap(([name, value]) => ["-c", `${name}=${value}`]);
  team.admin.env.CREEL_DATABASE = `host=${team.folder} port=${port} user=creel dbname=postgres`;
  await team.startDatabase();
  sql("ALTER USER creel PASSWORD 'quince'");
  const url = `postgres://creel:quince@localhost:${port}/postgres?sslmode=verify-full&channel_binding=require`;
  replica = await team.startReplica("--database", url, "--database-ca-file", file("ca.pem"));
  admin = await team.hub("people", "add", "ops", "--role", "admin");
});

after(() => team.close());

test("the database is reached over TLS, if its certificate has the right authority and name", async () => {
  const listening = "SELECT ssl FROM pg_stat_activity JOIN pg_stat_ssl USING (pid) WHERE query LIKE 'LISTEN%'";
  assert.equal(await until("the listening connection", () => sql(listening)), "t\n");
  const add = (host, query, authority) => {
    const url = `postgres://creel:quince@${host}:${port}/postgres${query}`;
    const trust = authority ? ["--database-ca-file", file(authority)] : [];
    return team.hub("people", "add", "far", "--role", "viewer", "--database", url, ...trust);
  };
  await assert.rejects(add("localhost", "?sslmode=require"), /certificate|--database-ca-file/);
  await assert.rejects(add("localhost", "", "other.pem"), /certificate/);
  await assert.rejects(add("127.0.0.1", "", "ca.pem"), /certificate not valid for name/);
  await assert.rejects(add("localhost", "?sslrootcert=ca.pem"), /as `--database-ca-file`/);
  assert.equal((await team.lines("people")).length, 1);
  await add("localhost", "", "ca.pem");
  assert.equal((await team.lines("people")).length, 2);
});

test("a database that declines TLS is sent nothing more, and a silent one is given up", async (t) => {
  const heard = [];
  const declining = net.createServer((socket) => socket.on("data", (bytes) => heard.push(bytes) && socket.write("N")));
  const silent = net.createServer((socket) => socket.resume());
  t.after(() => [declining, silent].forEach((server) => server.close()));
  const ask = async (server, ...args) =>
    team.hub("hosts", "--database", `postgres://creel:quince@127.0.0.1:${await listen(server)}/a`, ...args);
  await assert.rejects(ask(declining, "--database-ca-file", file("ca.pem")), /does not support TLS/);
  assert.equal(Buffer.concat(heard).length, 8);
  await assert.rejects(ask(silent), /does not answer in time/);
});

test("stalled clients make way, and only someone with an account may send much", async (t) => {
  const sockets = [];
  t.after(() => sockets.forEach((socket) => socket.destroy()));
  const stall = async (start) => {
    const socket = net.connect(replica.port, "127.0.0.1").on("error", () => {});
    sockets.push(socket);
    await once(socket, "connect");
    socket.write(start);
    return socket;
  };
  const first = await stall("POST /hub/v1/join HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{");
  const heard = first.toArray();
  for (let count = 0; count < 4200; count++) await stall(count % 2 ? "GET /hea" : "");
  assert.equal((await page("/health")).status, 200);
  assert.deepEqual(await heard, [], "had it been waited for, it would have got a 408");

  const body = new URLSearchParams({ group: "long", version: 0, profile: "# A remark.\n".repeat(5000) });
  const declared = await stall("POST /login HTTP/1.1\r\nHost: localhost\r\nContent-Length: 20000\r\n\r\n");
  assert.match(String(await once(declared, "data")), /^HTTP\S+ 401/);
  assert.equal((await page("/hub/v1/join", { method: "POST", body })).status, 413);
  assert.equal((await page("/profiles", { method: "POST", body })).status, 200);
});

test("one host cannot keep every connection waiting", async (t) => {
  fs.mkdirSync(file("home"));
  const creel = new Creel({ HOME: file("home") });
  await creel.run("join", await team.hub("invite", "--url", replica.url), "--name", "desk");
  await creel.run("stop");
  const { token, profile } = JSON.parse(fs.readFileSync(path.join(creel.home, "hub.json"), "utf8"));
  const ending = new AbortController();
  t.after(() => ending.abort());
  const [headers, body] = [{ authorization: `Bearer ${token}` }, JSON.stringify({ version: profile.version })];
  const waits = Array.from({ length: 9 }, () =>
    page("/hub/v1/orders", { method: "POST", headers, body, signal: ending.signal }).then(({ status }) => status),
  );
  assert.equal(await Promise.race(waits), 429);
  await team.hub("quarantine", "desk");
  assert.ok((await Promise.all(waits)).includes(200));
});

test("the stream loses only the entries that a collector refuses for good, and tells of those", async (t) => {
  let [respond, said] = [() => [400, {}], ""];
  const taken = [];
  replica.stderr.on("data", (text) => (said += text));
  const collector = http.createServer(async (request, response) => {
    const { resourceLogs } = JSON.parse(Buffer.concat(await request.toArray()));
    const texts = resourceLogs.flatMap(({ scopeLogs }) => scopeLogs[0].logRecords.map(({ body }) => body.stringValue));
    const [status, reply] = respond(texts);
    if (status === 200) taken.push(...texts);
    response.writeHead(status).end(JSON.stringify(reply));
  });
  t.after(() => collector.close().closeAllConnections());
  const act = (name) => team.hub("people", "add", name, "--role", "viewer");

  // It refuses everything, as an https port does with plain http.
  await team.hub("stream", `http://127.0.0.1:${await listen(collector)}`);
  for (const name of ["apple", "huge", "pear"]) await act(name);
  await until("the problem", async () => /answers 400/.test(await (await page("/")).text()));
  respond = (texts) => [texts.join().includes("huge") ? 413 : 200, {}];
  await until("the loss", () => /refused 1 entry for good \(too large\)/.test(said));
  assert.deepEqual(
    taken.map((text) => JSON.parse(text).person),
    [undefined, "apple", "pear"],
  );

  respond = (texts) => (texts.length > 0 ? [400, { message: "too old" }] : [200, {}]);
  await act("plum");
  await until("the refusal", () => /refused 1 entry for good \(too old\)/.test(said));
  respond = () => [200, { partialSuccess: { rejectedLogRecords: "1", errorMessage: "over the quota" } }];
  await act("sloe");
  await until("the partial success", () => /refused 1 entry for good \(over the quota\)/.test(said));
  await team.hub("stream", "--off");
});

test("a large team's hosts are read once for all open pages, but a search is fresh", async () => {
  const text = async (place) => (await page(place)).text();
  const enrol = (first, last) =>
    sql(`INSERT INTO hosts (name, group_name, token, origin)
         SELECT 'host-' || n, 'default', n, n FROM generate_series(${first}, ${last}) AS n`);
  assert.match(await text("/"), /of 1 host /);
  enrol(2, 5000);
  assert.match(await text("/"), /of 5,000 hosts/);
  enrol(5001, 5001);
  assert.match(await text("/?q=host-5001"), /of 5,000 hosts[^]*>host-5001</);
});
