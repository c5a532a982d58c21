CREATE TABLE host_keys (
    id BLOB PRIMARY KEY
) STRICT;

CREATE TABLE runs (
    id     TEXT PRIMARY KEY,
    tenant TEXT,
    owner  BLOB NOT NULL,
    status TEXT NOT NULL,
    length INTEGER NOT NULL,
    chain  BLOB NOT NULL,
    driver BLOB,
    due_ms INTEGER,
    key    BLOB NOT NULL,
    tag    BLOB NOT NULL
) STRICT, WITHOUT ROWID;

CREATE INDEX runs_by_tenant ON runs (tenant, id);
CREATE INDEX runs_by_owner ON runs (owner, id);
CREATE INDEX runs_by_due ON runs (due_ms) WHERE due_ms IS NOT NULL;
CREATE INDEX runs_to_approve ON runs (tenant, id) WHERE status = 'waiting_for_approval';

-- One row for each append, with one event a line.
CREATE TABLE events (
    run   TEXT NOT NULL,
    first INTEGER NOT NULL,
    lines TEXT NOT NULL,
    PRIMARY KEY (run, first)
) STRICT;

CREATE TABLE payloads (
    run    TEXT NOT NULL,
    first  INTEGER NOT NULL,
    sealed BLOB NOT NULL,
    PRIMARY KEY (run, first)
) STRICT;

-- Idempotency keys.
CREATE TABLE requests (
    key         BLOB PRIMARY KEY,
    fingerprint BLOB NOT NULL,
    run         TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- What the webhook has yet to say.
CREATE TABLE notices (
    approval   TEXT NOT NULL,
    has_closed INTEGER NOT NULL,
    due_ms     INTEGER NOT NULL,
    attempts   INTEGER NOT NULL,
    PRIMARY KEY (approval, has_closed)
) STRICT;

CREATE INDEX notices_by_due ON notices (due_ms);

-- The run that each message of a conversation started.
CREATE TABLE messages (
    conversation BLOB NOT NULL,
    position     INTEGER NOT NULL,
    run          TEXT NOT NULL,
    PRIMARY KEY (conversation, position)
) STRICT, WITHOUT ROWID;

CREATE TABLE slips (
    id         BLOB PRIMARY KEY,
    sealed     BLOB NOT NULL,
    expires_ms INTEGER NOT NULL
) STRICT;

CREATE INDEX slips_by_expiry ON slips (expires_ms);

-- A letter that is settled has no content, and is not due.
CREATE TABLE letters (
    seq        INTEGER PRIMARY KEY,
    id         BLOB NOT NULL UNIQUE,
    lane       BLOB NOT NULL,
    sealed     BLOB,
    due_ms     INTEGER,
    attempts   INTEGER NOT NULL,
    expires_ms INTEGER NOT NULL
) STRICT;

CREATE INDEX letters_by_due ON letters (due_ms) WHERE due_ms IS NOT NULL;
CREATE INDEX letters_by_lane ON letters (lane, seq) WHERE due_ms IS NOT NULL;
CREATE INDEX letters_by_expiry ON letters (expires_ms);
