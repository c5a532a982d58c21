CREATE TABLE @journal.host_keys (
    position int8 PRIMARY KEY,
    id       bytea NOT NULL UNIQUE
);

CREATE TABLE @journal.runs (
    id         text COLLATE "C" PRIMARY KEY,
    tenant     text COLLATE "C",
    owner      bytea NOT NULL,
    status     text NOT NULL,
    length     int8 NOT NULL,
    chain      bytea NOT NULL,
    driver     bytea,
    due_ms     int8,
    key        bytea NOT NULL,
    tag        bytea NOT NULL,
    -- When its driver last showed life, or else since when it has had none.
    touched_at timestamptz NOT NULL DEFAULT now()
) WITH (fillfactor = 85);

CREATE INDEX runs_by_tenant ON @journal.runs (tenant, id);
CREATE INDEX runs_by_owner ON @journal.runs (owner, id);
CREATE INDEX runs_to_approve ON @journal.runs (tenant, id) WHERE status = 'waiting_for_approval';
CREATE INDEX runs_queued ON @journal.runs (coalesce(tenant, '')) WHERE status = 'running' AND driver IS NULL;

-- One row for each append, with one event a line.
CREATE TABLE @journal.events (
    run   text COLLATE "C" NOT NULL,
    first int8 NOT NULL,
    lines text NOT NULL,
    PRIMARY KEY (run, first)
);

CREATE TABLE @journal.payloads (
    run    text COLLATE "C" NOT NULL,
    first  int8 NOT NULL,
    sealed bytea NOT NULL,
    PRIMARY KEY (run, first)
);

-- Ciphertext does not compress.
ALTER TABLE @journal.payloads ALTER sealed SET STORAGE EXTERNAL;

-- Idempotency keys.
CREATE TABLE @journal.requests (
    key         bytea PRIMARY KEY,
    fingerprint bytea NOT NULL,
    run         text NOT NULL
);

-- The run that each message of a conversation started.
CREATE TABLE @journal.messages (
    conversation bytea NOT NULL,
    position     int8 NOT NULL,
    run          text NOT NULL,
    PRIMARY KEY (conversation, position)
);

-- What the webhook has yet to say.
CREATE TABLE @journal.notices (
    approval   text NOT NULL,
    has_closed bool NOT NULL,
    due_ms     int8 NOT NULL DEFAULT 0,
    attempts   int8 NOT NULL DEFAULT 0,
    PRIMARY KEY (approval, has_closed)
);

CREATE INDEX notices_by_due ON @journal.notices (due_ms);

CREATE TABLE @journal.slips (
    id         bytea PRIMARY KEY,
    sealed     bytea NOT NULL,
    expires_ms int8 NOT NULL
);

CREATE INDEX slips_by_expiry ON @journal.slips (expires_ms);

-- A letter that is settled has no content, and is not due.
CREATE TABLE @journal.letters (
    seq        int8 GENERATED ALWAYS AS IDENTITY,
    id         bytea PRIMARY KEY,
    lane       bytea NOT NULL,
    sealed     bytea,
    due_ms     int8 DEFAULT 0,
    attempts   int8 NOT NULL DEFAULT 0,
    expires_ms int8 NOT NULL
);

CREATE INDEX letters_by_due ON @journal.letters (due_ms) WHERE due_ms IS NOT NULL;
CREATE INDEX letters_by_lane ON @journal.letters (lane, seq) WHERE due_ms IS NOT NULL;
CREATE INDEX letters_by_expiry ON @journal.letters (expires_ms);

-- Without these, each look for work or for dead workers would read the job of every run that waits for a person.
CREATE INDEX jobs_by_time ON @jobs._private_jobs (run_at) WHERE is_available;
CREATE INDEX jobs_by_worker ON @jobs._private_jobs (locked_by) WHERE locked_by IS NOT NULL;

CREATE FUNCTION @journal.lease() RETURNS interval LANGUAGE sql IMMUTABLE AS $$ SELECT interval '9 seconds' $$;

-- A job is replaced and never changed, because a worker that has lost its lock on one still deletes it by its id.
-- Graphile Worker's own channel is told of every job, also of those that are far off.
CREATE FUNCTION @journal.enqueue(specs @jobs.job_spec[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF cardinality(specs) > 0 THEN
        PERFORM @jobs.remove_job(key) FROM @jobs._private_jobs WHERE key = ANY (ARRAY(SELECT job_key FROM unnest(specs)));
        PERFORM @jobs.add_jobs(specs);
        PERFORM pg_notify('@channel', '') FROM unnest(specs) WHERE run_at <= now() LIMIT 1;
    END IF;
END $$;

-- Gives these runs the jobs that their rows call for. The caller has locked the rows.
-- A run whose driver has died goes first, and one that a worker has turned down goes last.
CREATE FUNCTION @journal.schedule(ids text[], pause interval) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- In the id's own collation, the function could not use its index.
    PERFORM @jobs.remove_job(id COLLATE "default") FROM @journal.runs WHERE id = ANY (ids) AND due_ms IS NULL;
    PERFORM @journal.enqueue(ARRAY(
        SELECT ROW(
            'run', json_build_object('task', 'run', 'id', id), NULL,
            greatest(now() + pause, CASE WHEN driver IS NULL THEN to_timestamp(due_ms / 1000.0) ELSE touched_at + @journal.lease() END),
            NULL, id, CASE WHEN driver IS NOT NULL THEN -1 WHEN pause > '0' THEN 1 ELSE 0 END, NULL
        )::@jobs.job_spec
        FROM @journal.runs WHERE id = ANY (ids) AND due_ms IS NOT NULL
    ));
END $$;

CREATE FUNCTION @journal.postpone(run text, pause interval) RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    PERFORM FROM @journal.runs WHERE id = run FOR UPDATE;
    PERFORM @journal.schedule(ARRAY[run], pause * (0.5 + random() / 2));
END $$;

-- A row that is locked is being appended to, which renews it too.
CREATE FUNCTION @journal.renew(ids text[], me bytea) RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    ids := ARRAY(SELECT id FROM @journal.runs WHERE id = ANY (ids) AND driver = me FOR UPDATE SKIP LOCKED);
    UPDATE @journal.runs SET touched_at = now() WHERE id = ANY (ids);
    PERFORM @journal.schedule(ids, '0');
END $$;

-- Appends to several runs, each named once, and returns those that had the expected length. A key or seat that is
-- taken fails them all. The settings keep a plan that was made for empty tables good for large ones.
CREATE FUNCTION @journal.append(
    me bytea, ids text[], tenants text[], owners bytea[], statuses text[], lengths int8[], chains bytea[], drivers bytea[],
    dues int8[], keys bytea[], tags bytea[], firsts int8[], texts text[], seals bytea[], extras jsonb[]
) RETURNS text[] LANGUAGE plpgsql
SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    stored text[];
    moved  text[];
    added  record;
BEGIN
    PERFORM set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';

    WITH asked AS (
        SELECT * FROM unnest(ids, tenants, owners, statuses, lengths, chains, drivers, dues, keys, tags, firsts, texts, seals)
            AS asked (id, tenant, owner, status, length, chain, driver, due_ms, key, tag, first, lines, sealed)
    ), begun AS (
        INSERT INTO @journal.runs
        SELECT id, tenant, owner, status, length, chain, driver, due_ms, key, tag FROM asked WHERE first = 0
        ON CONFLICT DO NOTHING
        RETURNING id, due_ms IS NOT NULL AS has_moved
    ), advanced AS (
        UPDATE @journal.runs AS run
        SET status = asked.status, length = asked.length, chain = asked.chain, driver = asked.driver,
            due_ms = asked.due_ms, key = asked.key, tag = asked.tag,
            touched_at = CASE WHEN asked.driver <> me THEN run.touched_at ELSE now() END
        FROM asked
        -- This is the fence.
        WHERE run.id = asked.id AND run.length = asked.first AND asked.first > 0
        RETURNING run.id, (SELECT driver = asked.driver FROM @journal.runs WHERE id = asked.id) IS NOT TRUE AS has_moved
    ), taken AS (
        SELECT * FROM begun UNION ALL SELECT * FROM advanced
    ), kept AS (
        SELECT * FROM asked WHERE id = ANY (ARRAY(SELECT id FROM taken))
    ), events AS (
        INSERT INTO @journal.events SELECT id, first, lines FROM kept
    ), payloads AS (
        INSERT INTO @journal.payloads SELECT id, first, sealed FROM kept WHERE sealed IS NOT NULL
    )
    SELECT coalesce(array_agg(id), '{}'), array_agg(id) FILTER (WHERE has_moved) INTO stored, moved FROM taken;

    FOR added IN SELECT * FROM unnest(ids, extras) AS added (id, extra) WHERE extra IS NOT NULL AND id = ANY (stored) LOOP
        INSERT INTO @journal.requests
        SELECT decode(request ->> 0, 'hex'), decode(request ->> 1, 'hex'), added.id FROM jsonb_array_elements(added.extra -> 'requests') request;
        INSERT INTO @journal.messages
        SELECT decode(seat ->> 0, 'hex'), (seat ->> 1)::int8, added.id FROM jsonb_array_elements(added.extra -> 'seats') seat;
        INSERT INTO @journal.notices
        SELECT notice ->> 0, (notice ->> 1)::bool FROM jsonb_array_elements(added.extra -> 'notices') notice
        ON CONFLICT DO NOTHING;
        DELETE FROM @journal.payloads WHERE run = added.id AND (added.extra -> 'erases')::bool;
    END LOOP;

    IF moved IS NOT NULL THEN
        PERFORM @journal.schedule(moved, '0');
    END IF;
    RETURN stored;
END $$;

-- Whatever is due in an outbox has a job. That of a lease stays when the item is settled, and finds its successor.
CREATE FUNCTION @journal.wake_outbox() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    item text := to_jsonb(NEW) ->> TG_ARGV[0] || coalesce(to_jsonb(NEW) ->> 'has_closed', '');
BEGIN
    PERFORM @journal.enqueue(ARRAY[ROW(
        'chore', json_build_object('task', TG_TABLE_NAME), NULL, greatest(now(), to_timestamp(NEW.due_ms / 1000.0)), NULL, item, NULL, NULL
    )::@jobs.job_spec]);
    RETURN NULL;
END $$;

CREATE TRIGGER wake AFTER INSERT OR UPDATE ON @journal.notices
FOR EACH ROW EXECUTE FUNCTION @journal.wake_outbox('approval');

CREATE TRIGGER wake AFTER INSERT OR UPDATE ON @journal.letters
FOR EACH ROW WHEN (NEW.due_ms IS NOT NULL) EXECUTE FUNCTION @journal.wake_outbox('id');
