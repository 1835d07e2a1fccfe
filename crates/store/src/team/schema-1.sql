-- Times are Unix milliseconds, by the database's clock. Tokens, invites and logins are kept as hashes.
CREATE FUNCTION now_ms() RETURNS int8 LANGUAGE sql STABLE AS 'SELECT (extract(epoch FROM now()) * 1000)::int8';

CREATE TABLE hub (name text NOT NULL, seed bytea NOT NULL, url text, stream text, stream_problem text);

CREATE TABLE groups (
    name text PRIMARY KEY,
    profile text NOT NULL,
    version int8 NOT NULL,
    peers text[] NOT NULL,
    changed int8 NOT NULL DEFAULT now_ms(),
    changed_by text
);
INSERT INTO groups VALUES ('default', '', 1, '{}');

CREATE TABLE invites (hash text PRIMARY KEY, group_name text NOT NULL REFERENCES groups, name text, expires int8 NOT NULL);

CREATE TABLE hosts (
    id serial PRIMARY KEY,
    name text NOT NULL,
    group_name text NOT NULL REFERENCES groups,
    state text NOT NULL DEFAULT 'member',
    token text NOT NULL UNIQUE,
    origin text NOT NULL,
    -- Its profile has at least this version, so that a move to another group is no step back.
    moved int8 NOT NULL DEFAULT 0,
    -- Null once a rewritten log has been accepted, until the host starts the next.
    log int,
    alarm text,
    quarantine text,
    joined int8 NOT NULL DEFAULT now_ms(),
    seen int8 NOT NULL DEFAULT now_ms(),
    -- What the host says of itself.
    is_guarded bool NOT NULL DEFAULT false,
    version int8 NOT NULL DEFAULT 0,
    report text NOT NULL DEFAULT '{}'
) WITH (fillfactor = 70);
CREATE UNIQUE INDEX member_names ON hosts (name) WHERE state = 'member';
CREATE UNIQUE INDEX member_origins ON hosts (origin) WHERE state = 'member';

CREATE TABLE logs (
    id serial PRIMARY KEY,
    host int REFERENCES hosts,
    start text NOT NULL,
    witness text NOT NULL,
    size int8 NOT NULL,
    note text,
    allowed int8 NOT NULL DEFAULT 0,
    asked int8 NOT NULL DEFAULT 0,
    refused int8 NOT NULL DEFAULT 0
) WITH (fillfactor = 50);
CREATE INDEX logs_of_hosts ON logs (host);

CREATE TABLE entries (
    seq int8 NOT NULL,
    time_ms int8 NOT NULL,
    log int NOT NULL,
    version int2 NOT NULL,
    kind text NOT NULL,
    session text COLLATE "C" NOT NULL,
    body_hash bytea NOT NULL,
    leaf_hash bytea NOT NULL,
    salt bytea,
    body text,
    PRIMARY KEY (log, seq)
);
CREATE INDEX timelines ON entries (log, session, seq) WHERE session <> '';

-- A run of one log's entries, with the hashes of the words in them.
CREATE TABLE blocks (
    id bigserial PRIMARY KEY,
    first int8 NOT NULL,
    last int8 NOT NULL,
    log int NOT NULL,
    words int[] NOT NULL
) WITH (toast_tuple_target = 8000);
CREATE INDEX blocks_of_logs ON blocks (log, last);
CREATE INDEX words ON blocks USING gin (words) WITH (gin_pending_list_limit = 16384);
CREATE TABLE unstreamed (block int8 PRIMARY KEY);

CREATE TABLE sessions (
    log int,
    id text COLLATE "C",
    key text,
    prompt text,
    last_ms int8 NOT NULL,
    PRIMARY KEY (log, id)
);
CREATE INDEX latest_sessions ON sessions (last_ms);

CREATE TABLE holds (
    host int,
    id text,
    body text NOT NULL,
    created int8 NOT NULL DEFAULT now_ms(),
    expires int8 NOT NULL,
    is_answered bool NOT NULL DEFAULT false,
    PRIMARY KEY (host, id)
);

-- From a person, or with a sender from another host. The body goes once the host has carried it out.
CREATE TABLE orders (
    id bigserial PRIMARY KEY,
    host int NOT NULL,
    sender int,
    key text NOT NULL,
    body text,
    created int8 NOT NULL DEFAULT now_ms(),
    UNIQUE (sender, host, key)
);
CREATE INDEX pending_orders ON orders (host, id) WHERE body IS NOT NULL;

CREATE TABLE people (name text PRIMARY KEY, role text NOT NULL, token text NOT NULL UNIQUE, created int8 NOT NULL DEFAULT now_ms());
CREATE TABLE logins (
    id text PRIMARY KEY,
    person text NOT NULL REFERENCES people ON DELETE CASCADE,
    cookie text NOT NULL UNIQUE,
    key text NOT NULL,
    is_direct bool NOT NULL,
    expires int8 NOT NULL
);
