-- Each call of a function is a whole transaction, so a frozen process never holds a lock.
-- Rows of `runs` are locked in the order of their ids.
-- Advisory locks: (1886151022, 1) is held shared by commits, and (1886151022, 2) by puts of plugins.

CREATE FUNCTION micros() RETURNS bigint LANGUAGE sql
RETURN (date_part('epoch', clock_timestamp()) * 1000000)::bigint;

-- Also keeps the member from being dismissed until the transaction ends.
CREATE FUNCTION is_member(me bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM members WHERE id = me FOR KEY SHARE;
    RETURN FOUND;
END $$;

-- A queue is served in rounds, and a run that becomes ready joins the next one.
CREATE FUNCTION next_turn(of_queue text) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN 1 + coalesce((SELECT turn FROM runs WHERE queue = of_queue AND turn IS NOT NULL ORDER BY turn LIMIT 1), 0);
END $$;

-- Batches from the one that holds `since`, each as its `first`, `len`, `hash` and `bytes` in a row.
CREATE FUNCTION page(of_run bigint, since bigint, enough bigint) RETURNS bytea[] LANGUAGE plpgsql
SET enable_bitmapscan = off AS $$
DECLARE
    batch record;
    packed bytea[] := '{}';
BEGIN
    FOR batch IN SELECT first, len, hash, bytes FROM batches WHERE run = of_run AND len > since ORDER BY len LOOP
        packed := packed || (int8send(batch.first) || int8send(batch.len) || batch.hash || batch.bytes);
        enough := enough - octet_length(batch.bytes);
        EXIT WHEN enough <= 0;
    END LOOP;
    RETURN packed;
END $$;

-- Applies many commits. Gives for each 0 if it is on disk, 1 if it is fenced, and 2 if it leaves a gap.
-- Chunks, consumed letters and sent letters name their commit by its position.
CREATE FUNCTION commit_all(
    me bigint, my_clock bigint,
    ids text[], fences bigint[], firsts bigint[], lens bigint[], hashes bytea[], bodies bytea[], pins text[],
    wakes bigint[], releases boolean[], queues text[], standings bytea[],
    summaries bytea[], statuses text[], plugin_names bytea[], starts bigint[], children boolean[],
    clears boolean[], pendings boolean[], label_lists text[],
    chunk_of int[], chunk_digests bytea[], chunk_bodies bytea[],
    consumed_by int[], consumed bigint[],
    sent_by int[], recipients text[], sent bytea[], sent_queues text[], sent_rounds bigint[]
) RETURNS int[] LANGUAGE plpgsql SET enable_bitmapscan = off AS $$
DECLARE
    c record;
    r runs;
    was runs;
    outcomes int[] := array_fill(1, ARRAY[cardinality(ids)]);
    -- For each commit that is applied now, its run's number, or 0.
    applied bigint[] := array_fill(NULL::bigint, ARRAY[cardinality(ids)]);
    read bigint[];
    of_run bigint;
    skew bigint := micros() - my_clock;
BEGIN
    PERFORM pg_advisory_xact_lock_shared(1886151022, 1);
    IF NOT is_member(me) THEN
        RETURN outcomes;
    END IF;
    IF cardinality(ids || recipients) > 1 THEN
        PERFORM FROM runs WHERE id = ANY (ids || recipients) ORDER BY id FOR NO KEY UPDATE;
    END IF;

    FOR i IN 1..cardinality(ids) LOOP
        -- Most commits only add a batch to a run that stays at work, and an effect waits for each of them.
        IF firsts[i] > 0 AND wakes[i] = -1 AND NOT releases[i] AND pins[i] = '' AND i <> ALL (consumed_by) THEN
            UPDATE runs SET (len, hash, standing, summary) = (lens[i], hashes[i], standings[i], summaries[i])
            WHERE id = ids[i] AND (fence, owner, len, wake, queue, status, pending, cleared, unlisted) IS NOT DISTINCT
                FROM (fences[i], me, firsts[i], -1, queues[i], statuses[i], pendings[i], clears[i], false)
            RETURNING number INTO of_run;
            IF FOUND THEN
                INSERT INTO batches (run, first, len, hash, bytes)
                VALUES (of_run, firsts[i], lens[i], hashes[i], bodies[i]);
                outcomes[i] := 0;
                applied[i] := of_run;
                CONTINUE;
            END IF;
        END IF;

        SELECT * INTO was FROM runs WHERE id = ids[i] FOR NO KEY UPDATE;
        r := was;
        IF NOT FOUND THEN
            r.fence := 0; r.len := 0; r.plugins := '{}'; r.queue := 'default';
        END IF;
        IF r.fence <> fences[i] OR coalesce(r.owner <> me, fences[i] <> 0) OR firsts[i] <> r.len THEN
            -- The same commit comes again when the answer to it was lost.
            PERFORM FROM batches WHERE run = r.number AND len = lens[i] AND hash = hashes[i];
            outcomes[i] := CASE
                WHEN FOUND THEN 0 WHEN r.fence = fences[i] AND r.owner = me AND r.fence <> 0 THEN 2 ELSE 1
            END;
            CONTINUE;
        END IF;
        outcomes[i] := 0;
        IF i = ANY (consumed_by) THEN
            read := ARRAY(SELECT letter FROM unnest(consumed_by, consumed) AS u(place, letter) WHERE place = i);
            DELETE FROM letters WHERE recipient = ids[i] AND id = ANY (read);
            CONTINUE WHEN NOT FOUND AND firsts[i] IS NULL;
        END IF;

        r.len := coalesce(lens[i], r.len); r.hash := coalesce(hashes[i], r.hash);
        r.queue := coalesce(queues[i], r.queue);
        r.owner := me; r.turn := NULL; r.due := NULL;
        IF releases[i] THEN
            r.owner := NULL; r.fence := r.fence + 1;
            IF wakes[i] < 0 OR EXISTS (SELECT FROM letters WHERE recipient = ids[i]) THEN
                r.turn := next_turn(r.queue);
            ELSE
                r.due := wakes[i] + skew;
            END IF;
            -- Workers look at later timers by themselves.
            IF r.turn IS NOT NULL OR r.due < micros() + 2000000 THEN
                PERFORM pg_notify('plane', 'ready ' || r.queue);
            END IF;
        END IF;
        IF r.len = 0 THEN
            IF r.owner IS NULL AND r.turn IS NULL THEN
                DELETE FROM runs WHERE number = r.number;
            ELSE
                UPDATE runs SET (fence, owner, turn, queue) = (r.fence, r.owner, r.turn, r.queue)
                WHERE number = r.number;
            END IF;
            applied[i] := 0;
            CONTINUE;
        END IF;

        r.plugins := r.plugins || string_to_array(pins[i], ' ');
        r.labels := string_to_array(label_lists[i], ' ');
        IF r.number IS NULL THEN
            INSERT INTO runs (
                id, fence, len, hash, plugins, wake, standing, owner, turn, due, queue,
                summary, status, plugin, started, child, cleared, pending, labels
            ) VALUES (
                ids[i], r.fence, r.len, r.hash, r.plugins, wakes[i], standings[i], r.owner, r.turn, r.due, r.queue,
                summaries[i], statuses[i], plugin_names[i], starts[i], children[i], clears[i], pendings[i], r.labels
            ) ON CONFLICT (id) DO NOTHING RETURNING number INTO r.number;
            IF NOT FOUND THEN
                outcomes[i] := 1;
                CONTINUE;
            END IF;
        ELSE
            UPDATE runs SET (
                fence, len, hash, plugins, wake, standing, owner, turn, due, queue, unlisted,
                summary, status, plugin, started, child, cleared, pending, labels
            ) = (
                r.fence, r.len, r.hash, r.plugins, wakes[i], standings[i], r.owner, r.turn, r.due, r.queue,
                false,
                summaries[i], statuses[i], plugin_names[i], starts[i], children[i], clears[i], pendings[i], r.labels
            ) WHERE number = r.number;
        END IF;
        IF firsts[i] IS NOT NULL THEN
            INSERT INTO batches (run, first, len, hash, bytes)
            VALUES (r.number, firsts[i], lens[i], hashes[i], bodies[i]);
        END IF;
        applied[i] := r.number;
        -- Followers poll a run that is at work, so that its commits wake nobody.
        IF standings[i] IS DISTINCT FROM was.standing AND (
            wakes[i] IS DISTINCT FROM -1 OR (was.len > 0 AND was.wake IS DISTINCT FROM -1) OR pendings[i] <> was.pending
        ) THEN
            PERFORM pg_notify('plane', 'news ' || ids[i] || ' ' || encode(standings[i], 'hex'));
        END IF;
    END LOOP;

    IF chunk_of <> '{}' THEN
        INSERT INTO chunks
        SELECT digest, bytes FROM unnest(chunk_of, chunk_digests, chunk_bodies) AS u(place, digest, bytes)
        WHERE applied[place] > 0 ORDER BY digest ON CONFLICT DO NOTHING;
        INSERT INTO uses
        SELECT applied[place], digest FROM unnest(chunk_of, chunk_digests) AS u(place, digest)
        WHERE applied[place] > 0 ON CONFLICT DO NOTHING;
    END IF;
    IF recipients <> '{}' THEN
        FOR c IN
            SELECT recipient, (array_agg(queue ORDER BY rounds))[1] AS queue, min(rounds) AS rounds
            FROM unnest(sent_by, recipients, sent_queues, sent_rounds) AS u(place, recipient, queue, rounds)
            WHERE applied[place] IS NOT NULL GROUP BY recipient ORDER BY recipient COLLATE "C"
        LOOP
            PERFORM knock(c.recipient, c.queue, c.rounds);
        END LOOP;
        INSERT INTO letters (recipient, body)
        SELECT recipient, body FROM unnest(sent_by, recipients, sent) AS u(place, recipient, body)
        WHERE applied[place] IS NOT NULL;
    END IF;
    RETURN outcomes;
END $$;

-- Sees to it that a run, which need not exist, gets to read its letters. Its row stays locked, so an
-- owner that lets go of it either has done so, or will see them. `rounds` is null unless one starts it.
CREATE FUNCTION knock(run_id text, first_queue text, rounds bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    r record;
BEGIN
    SELECT number, owner, turn, queue INTO r FROM runs WHERE id = run_id FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        INSERT INTO runs (id, queue, turn) VALUES (run_id, first_queue, next_turn(first_queue) + coalesce(rounds, 0))
        ON CONFLICT (id) DO UPDATE SET fence = runs.fence RETURNING number, owner, turn, queue INTO r;
    END IF;
    IF r.owner IS NULL AND r.turn IS NULL THEN
        -- A child run that is retried with a machine's files goes to that machine.
        r.queue := CASE WHEN rounds IS NOT NULL AND starts_with(first_queue, '@') THEN first_queue ELSE r.queue END;
        UPDATE runs SET queue = r.queue, turn = next_turn(r.queue), due = NULL WHERE number = r.number;
    END IF;
    PERFORM pg_notify('plane', coalesce('mail ' || r.owner || ' ' || run_id, 'ready ' || r.queue));
END $$;

-- Every batch with a number up to this one has been committed, or never will be.
CREATE FUNCTION horizon(known bigint) RETURNS bigint LANGUAGE plpgsql SET lock_timeout = '1s' AS $$
BEGIN
    IF (SELECT NOT is_called OR last_value <= known FROM batch_numbers) THEN
        RETURN known;
    END IF;
    PERFORM pg_advisory_xact_lock(1886151022, 1);
    RETURN (SELECT last_value FROM batch_numbers);
END $$;

-- No commit is under way meanwhile, since one may be about to use such a chunk again.
CREATE FUNCTION drop_unused_chunks(digests bytea[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM chunks WHERE digest = ANY (digests) AND (SELECT 1 FROM uses WHERE chunk = digest LIMIT 1) IS NULL;
END $$;

-- Deletes nothing, and gives false, if another member has taken up one of the runs again.
CREATE FUNCTION purge(me bigint, ids text[]) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    numbers bigint[];
    used bytea[];
    gone record;
BEGIN
    PERFORM pg_advisory_xact_lock(1886151022, 1);
    numbers := ARRAY(SELECT number FROM runs WHERE id = ANY (ids) AND len > 0 ORDER BY id FOR UPDATE);
    PERFORM FROM runs WHERE number = ANY (numbers) AND coalesce(owner <> me, status IN ('running', 'waiting'));
    IF FOUND THEN
        RETURN false;
    END IF;
    WITH deleted AS (DELETE FROM uses WHERE run = ANY (numbers) RETURNING chunk)
    SELECT array_agg(chunk) INTO used FROM deleted;
    PERFORM drop_unused_chunks(used);
    DELETE FROM batches WHERE run = ANY (numbers);
    DELETE FROM terms WHERE run = ANY (numbers);
    DELETE FROM outlines WHERE run = ANY (numbers);
    FOR gone IN DELETE FROM runs WHERE number = ANY (numbers) RETURNING id, queue LOOP
        DELETE FROM budgets WHERE name > gone.id || ' ' AND name < gone.id || '!';
        PERFORM knock(gone.id, gone.queue, 0) FROM letters WHERE recipient = gone.id LIMIT 1;
    END LOOP;
    RETURN true;
END $$;

CREATE FUNCTION erase(run_id text, lens bigint[], hashes bytea[], bodies bytea[], unused bytea[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    of_run bigint := (SELECT number FROM runs WHERE id = run_id);
BEGIN
    PERFORM pg_advisory_xact_lock(1886151022, 1);
    UPDATE batches b SET bytes = u.bytes FROM unnest(lens, hashes, bodies) AS u(len, hash, bytes)
    WHERE b.run = of_run AND b.len = u.len AND b.hash = u.hash;
    DELETE FROM uses WHERE run = of_run AND chunk = ANY (unused);
    PERFORM drop_unused_chunks(unused);
    -- Another member may be gathering terms from the old values. It adds them only if this has not moved.
    UPDATE terms_position SET position = greatest(position - 1, 0);
    DELETE FROM terms WHERE run = of_run;
END $$;

-- Keeps a plugin from being purged while the member lasts, and tells whether it is stored.
CREATE FUNCTION hold_plugin(me bigint, wanted text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(1886151022, 2);
    UPDATE members SET plugins = plugins || wanted WHERE id = me AND wanted <> ALL (plugins);
    RETURN EXISTS (SELECT FROM plugins WHERE digest = wanted);
END $$;

CREATE FUNCTION drop_unused_plugins(me bigint, still_held text[]) RETURNS void LANGUAGE plpgsql
SET enable_seqscan = on AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(1886151022, 2);
    WITH named AS (
        SELECT unnest(plugins) AS digest FROM runs UNION SELECT unnest(plugins) FROM documents
        UNION SELECT unnest(plugins) FROM members WHERE id <> me UNION SELECT unnest(still_held)
    ), needed AS (
        SELECT digest FROM named
        UNION SELECT interpreter FROM plugins JOIN named USING (digest) WHERE interpreter IS NOT NULL
    )
    DELETE FROM plugins WHERE digest NOT IN (SELECT digest FROM needed);
    UPDATE members SET plugins = still_held WHERE id = me;
END $$;
