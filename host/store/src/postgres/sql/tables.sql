-- Times and spans that are numbers are in microseconds. Text from users is bytea, since it may hold NUL.

-- A row for each run that has events or letters.
CREATE TABLE runs (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id text COLLATE "C" NOT NULL UNIQUE,
    fence bigint NOT NULL DEFAULT 0,
    len bigint NOT NULL DEFAULT 0,
    hash bytea,
    plugins text[] NOT NULL DEFAULT '{}',
    -- As its last commit said: -1 for now, and null for never.
    wake bigint,
    standing bytea,
    -- At most one of the next three is set: it is owned, it is ready, or it waits for a timer.
    -- A run that waits for anything else is in none of their indexes, so it costs a claim nothing.
    owner bigint,
    turn bigint,
    due bigint,
    queue text NOT NULL DEFAULT 'default',
    -- The index, which the logs can rebuild.
    unlisted boolean NOT NULL DEFAULT false,
    summary bytea,
    status text,
    plugin bytea,
    started bigint,
    child boolean,
    cleared boolean,
    pending boolean,
    labels text[]
) WITH (fillfactor = 80, autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX runs_owned ON runs (owner) WHERE owner IS NOT NULL;
CREATE INDEX runs_ready ON runs (queue, turn, number) WHERE turn IS NOT NULL;
CREATE INDEX runs_timed ON runs (queue, due) WHERE due IS NOT NULL;
CREATE INDEX runs_unlisted ON runs (number) WHERE unlisted;
CREATE INDEX runs_pending ON runs (number) WHERE pending;
CREATE INDEX runs_labelled ON runs USING gin (labels) WHERE labels IS NOT NULL;

CREATE SEQUENCE batch_numbers;
CREATE TABLE batches (
    number bigint PRIMARY KEY DEFAULT nextval('batch_numbers'),
    run bigint NOT NULL,
    first bigint NOT NULL,
    len bigint NOT NULL,
    hash bytea NOT NULL,
    bytes bytea NOT NULL,
    UNIQUE (run, len)
);
CREATE TABLE chunks (digest bytea PRIMARY KEY, bytes bytea NOT NULL);
CREATE TABLE uses (run bigint, chunk bytea, PRIMARY KEY (run, chunk));
CREATE INDEX uses_by_chunk ON uses (chunk);
CREATE TABLE plugins (digest text PRIMARY KEY, interpreter text, wasm bytea NOT NULL);
-- Compressing would cost the server more time than anything else that it does.
ALTER TABLE batches ALTER bytes SET STORAGE EXTERNAL;
ALTER TABLE chunks ALTER bytes SET STORAGE EXTERNAL;
ALTER TABLE plugins ALTER wasm SET STORAGE EXTERNAL;

CREATE TABLE letters (
    id bigint GENERATED ALWAYS AS IDENTITY,
    recipient text COLLATE "C",
    body bytea NOT NULL,
    PRIMARY KEY (recipient, id)
);
CREATE TABLE documents (kind text, name bytea, body bytea NOT NULL, plugins text[] NOT NULL, PRIMARY KEY (kind, name));
CREATE TABLE seals (number bigint PRIMARY KEY, bytes bytea NOT NULL);

-- A term may be longer than an index entry can be.
CREATE TABLE terms (run bigint NOT NULL, term bytea NOT NULL);
CREATE UNIQUE INDEX terms_once ON terms (run, sha256(term));
CREATE INDEX terms_by_start ON terms (substring(term FOR 128));
CREATE TABLE terms_position (position bigint NOT NULL);
INSERT INTO terms_position VALUES (0);
CREATE TABLE outlines (run bigint, part bigint, len bigint NOT NULL, bytes bytea NOT NULL, PRIMARY KEY (run, part));

-- A row for each process that has the store open. Its one lease covers all that it owns.
CREATE TABLE members (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL,
    machine text NOT NULL,
    queues text[] NOT NULL,
    most bigint NOT NULL,
    lease interval NOT NULL,
    joined timestamptz NOT NULL DEFAULT now(),
    renewed timestamptz NOT NULL DEFAULT now(),
    -- When it last came back from being out of touch.
    returned timestamptz NOT NULL DEFAULT '-infinity',
    -- Those that it has put, and that no run or document may name yet.
    plugins text[] NOT NULL DEFAULT '{}'
);
CREATE TABLE errands (
    id bigint PRIMARY KEY,
    asker bigint NOT NULL,
    member bigint NOT NULL,
    body bytea NOT NULL,
    taken boolean NOT NULL DEFAULT false,
    reply bytea
);
CREATE TABLE gates (name bytea PRIMARY KEY, opens bigint NOT NULL);
CREATE TABLE passes (id bigint PRIMARY KEY, gate bytea NOT NULL, member bigint NOT NULL);
CREATE INDEX passes_by_gate ON passes (gate);

-- Its one row says where and when that row was written. A dump has neither, so a restored copy differs.
CREATE TABLE origin (relation oid NOT NULL, transaction bigint NOT NULL);
CREATE VIEW restored AS
SELECT NOT EXISTS (SELECT FROM origin WHERE relation = tableoid AND transaction::text = xmin::text) AS is_restored;
CREATE FUNCTION accept_origin() RETURNS void LANGUAGE sql AS $$
    DELETE FROM plane.origin;
    INSERT INTO plane.origin VALUES ('plane.origin'::regclass, txid_current() % 4294967296);
$$;
SELECT accept_origin();
