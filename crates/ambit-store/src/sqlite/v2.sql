-- Model turns by day, in UTC. A row with an empty owner and agent holds the total of its tenant.
CREATE TABLE usage (
    tenant        TEXT NOT NULL,
    owner         BLOB NOT NULL,
    day           TEXT NOT NULL,
    agent         TEXT NOT NULL,
    turns         INTEGER NOT NULL,
    input_tokens  INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cost          INTEGER NOT NULL,
    PRIMARY KEY (tenant, owner, day, agent)
) STRICT, WITHOUT ROWID;

-- Each conversation that has a run which is not erased, with the newest such run.
CREATE TABLE conversations (
    id       BLOB PRIMARY KEY,
    owner    BLOB NOT NULL,
    last_run TEXT NOT NULL,
    title    BLOB
) STRICT, WITHOUT ROWID;

CREATE INDEX conversations_by_owner ON conversations (owner, last_run);
CREATE INDEX conversations_by_run ON conversations (last_run);

INSERT INTO conversations
SELECT conversation, owner, max(id), NULL
FROM messages JOIN runs ON id = messages.run JOIN payloads ON payloads.run = id AND first = 0
GROUP BY conversation;

CREATE TRIGGER list_conversation AFTER INSERT ON messages BEGIN
    INSERT INTO conversations SELECT new.conversation, owner, id, NULL FROM runs WHERE id = new.run
    ON CONFLICT DO UPDATE SET last_run = excluded.last_run;
END;

CREATE TRIGGER unlist_conversation AFTER DELETE ON payloads WHEN old.first = 0 BEGIN
    UPDATE conversations SET last_run = coalesce((
        SELECT run FROM messages JOIN payloads USING (run) WHERE conversation = id AND first = 0 ORDER BY position DESC
    ), last_run) WHERE last_run = old.run;
    DELETE FROM conversations WHERE last_run = old.run;
END;

-- A run that ended in its first append, such as a direct read, is one row here and has none in `runs`.
CREATE TABLE calls (
    is_erased INTEGER NOT NULL,
    uuid      BLOB NOT NULL,
    id        TEXT AS ('run_' || lower(hex(uuid))),
    tenant    TEXT,
    owner     INTEGER NOT NULL,
    template  INTEGER NOT NULL,
    -- The values that its events have in place of the template's markers.
    fills     BLOB NOT NULL,
    sealed    BLOB,
    tag       BLOB NOT NULL
) STRICT;

CREATE UNIQUE INDEX calls_by_id ON calls (is_erased, uuid);
CREATE INDEX calls_by_tenant ON calls (tenant, is_erased, uuid);
CREATE INDEX calls_by_owner ON calls (owner, is_erased, uuid);

CREATE TABLE owners (
    number INTEGER PRIMARY KEY,
    tag    BLOB NOT NULL UNIQUE
) STRICT;

-- What the events of similar calls have in common, such as the digests of the tool and the rules.
CREATE TABLE templates (
    number INTEGER PRIMARY KEY,
    digest BLOB NOT NULL,
    key    BLOB NOT NULL,
    status TEXT NOT NULL,
    lines  TEXT NOT NULL,
    UNIQUE (digest, key, status)
) STRICT;
