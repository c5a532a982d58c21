-- Model turns by day, in UTC. A row with an empty owner and agent holds the total of its tenant.
CREATE TABLE @journal.usage (
    tenant        text COLLATE "C" NOT NULL,
    owner         bytea NOT NULL,
    day           text COLLATE "C" NOT NULL,
    agent         text COLLATE "C" NOT NULL,
    turns         int8 NOT NULL,
    input_tokens  int8 NOT NULL,
    output_tokens int8 NOT NULL,
    cost          int8 NOT NULL,
    PRIMARY KEY (tenant, owner, day, agent)
) WITH (fillfactor = 85);

-- Counts the usage of the runs that `append` has stored, and passes their ids on.
-- Rows are locked in the order of their keys, so that two replicas cannot deadlock.
CREATE FUNCTION @journal.count_usage(stored text[], added jsonb) RETURNS text[] LANGUAGE plpgsql AS $$
BEGIN
    IF added <> '[]' THEN
        INSERT INTO @journal.usage AS usage
        SELECT tenant, coalesce(decode(owner, 'hex'), ''), day, coalesce(agent, ''), sum(sums[1]), sum(sums[2]), sum(sums[3]), sum(sums[4])
        FROM jsonb_to_recordset(added) AS added (run text, tenant text, owner text, day text, agent text, sums int8[])
        WHERE run = ANY (stored)
        GROUP BY tenant, day, GROUPING SETS ((owner, agent), ()) ORDER BY 1, 2, 3, 4
        ON CONFLICT (tenant, owner, day, agent) DO UPDATE SET
            turns = usage.turns + excluded.turns, input_tokens = usage.input_tokens + excluded.input_tokens,
            output_tokens = usage.output_tokens + excluded.output_tokens, cost = usage.cost + excluded.cost;
    END IF;
    RETURN stored;
END $$;

-- Each conversation that has a run which is not erased, with the newest such run.
CREATE TABLE @journal.conversations (
    id       bytea PRIMARY KEY,
    owner    bytea NOT NULL,
    last_run text COLLATE "C" NOT NULL,
    title    bytea
);

CREATE INDEX conversations_by_owner ON @journal.conversations (owner, last_run);
CREATE INDEX conversations_by_run ON @journal.conversations (last_run);

CREATE FUNCTION @journal.list_conversation() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO @journal.conversations AS listed
    SELECT NEW.conversation, owner, id FROM @journal.runs JOIN @journal.payloads ON run = id AND first = 0 WHERE id = NEW.run COLLATE "C"
    ON CONFLICT (id) DO UPDATE SET last_run = greatest(listed.last_run, excluded.last_run);
    RETURN NULL;
END $$;

CREATE FUNCTION @journal.unlist_conversation() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE @journal.conversations SET last_run = coalesce((
        SELECT payloads.run FROM @journal.messages JOIN @journal.payloads ON payloads.run = messages.run COLLATE "C"
        WHERE conversation = id AND first = 0 ORDER BY position DESC LIMIT 1
    ), last_run) WHERE last_run = OLD.run;
    DELETE FROM @journal.conversations WHERE last_run = OLD.run;
    RETURN NULL;
END $$;

CREATE TRIGGER list AFTER INSERT ON @journal.messages FOR EACH ROW EXECUTE FUNCTION @journal.list_conversation();

CREATE TRIGGER unlist AFTER DELETE ON @journal.payloads
FOR EACH ROW WHEN (OLD.first = 0) EXECUTE FUNCTION @journal.unlist_conversation();

INSERT INTO @journal.conversations
SELECT conversation, owner, max(id)
FROM @journal.messages JOIN @journal.runs ON id = messages.run COLLATE "C" JOIN @journal.payloads ON payloads.run = id AND first = 0
GROUP BY conversation, owner;
