-- A claim is not synced. If a crash loses it, its member's next commit is fenced before anything has left.

-- A run that has been claimed, or else the member that has it, or else how long to pause.
CREATE TYPE claimed AS (
    id text, fence bigint, len bigint, hash bytea, queue text, has_letters boolean, batches bytea[],
    holder bigint, holder_name text, pause bigint
);

-- The caller has locked the rows.
CREATE FUNCTION own(me bigint, numbers bigint[]) RETURNS SETOF claimed LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    RETURN QUERY UPDATE runs r SET owner = me, fence = fence + 1, turn = NULL, due = NULL WHERE number = ANY (numbers)
    RETURNING id COLLATE "default", fence, len, hash, queue,
        (SELECT 1 FROM letters WHERE recipient = r.id LIMIT 1) IS NOT NULL,
        page(number, 0, 16384), NULL::bigint, NULL::text, NULL::bigint;
END $$;

-- Gives no row if there is no such run. `force` makes one, or takes it from its owner.
CREATE FUNCTION claim_named(me bigint, run_id text, force boolean) RETURNS SETOF claimed LANGUAGE plpgsql
SET enable_bitmapscan = off AS $$
DECLARE
    r record;
    held claimed;
BEGIN
    IF NOT is_member(me) THEN
        RAISE 'this process has lost its lease' USING ERRCODE = 'lock_not_available';
    END IF;
    IF force THEN
        INSERT INTO runs (id) VALUES (run_id) ON CONFLICT DO NOTHING;
    END IF;
    SELECT number, owner INTO r FROM runs WHERE id = run_id FOR NO KEY UPDATE;
    IF r.owner <> me AND NOT force THEN
        held.holder := r.owner;
        held.holder_name := (SELECT name FROM members WHERE id = r.owner);
        RETURN NEXT held;
    ELSE
        RETURN QUERY SELECT * FROM own(me, ARRAY[r.number]);
    END IF;
END $$;

-- Claims up to `most` runs, and of each queue no more than the member's share, so that work spreads.
-- The last row says how soon there is more.
CREATE FUNCTION claim_ready(me bigint, of_queues text[], at_most bigint) RETURNS SETOF claimed LANGUAGE plpgsql
SET enable_bitmapscan = off AS $$
DECLARE
    q text;
    now bigint := micros();
    peers bigint;
    ready bigint;
    numbers bigint[];
    last claimed;
BEGIN
    IF NOT is_member(me) THEN
        RETURN;
    END IF;
    FOREACH q IN ARRAY of_queues LOOP
        IF (SELECT due FROM runs WHERE queue = q AND due IS NOT NULL ORDER BY due LIMIT 1) <= now THEN
            UPDATE runs SET turn = (SELECT next_turn(q)), due = NULL WHERE number = ANY (ARRAY(
                SELECT number FROM runs WHERE queue = q AND due <= now ORDER BY due LIMIT 256
                FOR NO KEY UPDATE SKIP LOCKED
            ));
            PERFORM pg_notify('plane', 'ready ' || q);
        END IF;
        SELECT count(*) INTO ready
        FROM (SELECT FROM runs WHERE queue = q AND turn IS NOT NULL ORDER BY turn LIMIT 256) s;
        IF ready > 0 THEN
            SELECT greatest(count(*), 1) INTO peers FROM members WHERE q = ANY (queues);
            numbers := ARRAY(
                SELECT number FROM runs WHERE queue = q AND turn IS NOT NULL ORDER BY turn, number
                LIMIT least(at_most, (ready + peers - 1) / peers) FOR NO KEY UPDATE SKIP LOCKED
            );
            RETURN QUERY SELECT * FROM own(me, numbers);
            at_most := at_most - cardinality(numbers);
            IF cardinality(numbers) < ready THEN
                last.pause := 0;
            END IF;
        END IF;
        last.pause := least(last.pause, (
            SELECT greatest(due - now, 0) FROM runs WHERE queue = q AND due IS NOT NULL ORDER BY due LIMIT 1
        ));
    END LOOP;
    RETURN NEXT last;
END $$;

-- Ends a membership, and frees all that it held.
CREATE FUNCTION dismiss(who bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    r record;
BEGIN
    DELETE FROM members WHERE id = who;
    FOR r IN SELECT number, id, wake, queue FROM runs WHERE owner = who ORDER BY id FOR NO KEY UPDATE LOOP
        UPDATE runs SET owner = NULL, fence = fence + 1, due = nullif(wake, -1) WHERE number = r.number;
        IF r.wake < 0 OR EXISTS (SELECT FROM letters WHERE recipient = r.id) THEN
            PERFORM knock(r.id, r.queue, 0);
        END IF;
    END LOOP;
    DELETE FROM passes WHERE member = who;
    DELETE FROM draws WHERE member = who;
    DELETE FROM errands WHERE asker = who;
    PERFORM pg_notify('plane', 'freed');
END $$;

-- Dismisses the members whose leases have run out. After a restart of the database, or when the caller
-- has been out of touch itself, the others are first given time to renew theirs.
CREATE FUNCTION dismiss_expired(me bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    who bigint;
BEGIN
    IF EXISTS (SELECT FROM members WHERE id = me AND renewed + lease / 2 > now() AND returned + lease / 2 < now()) THEN
        FOR who IN
            SELECT id FROM members WHERE greatest(renewed, pg_postmaster_start_time()) + lease < now()
            FOR UPDATE SKIP LOCKED
        LOOP
            PERFORM dismiss(who);
        END LOOP;
    END IF;
END $$;

-- Gives 0 if the member may pass, -1 if the gate is full, and otherwise how long it stays shut.
CREATE FUNCTION enter(me bigint, pass bigint, of_gate bytea, at_most bigint, spacing bigint) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    wait bigint;
BEGIN
    IF NOT is_member(me) THEN
        RETURN -1;
    END IF;
    INSERT INTO gates VALUES (of_gate, 0) ON CONFLICT DO NOTHING;
    SELECT least(opens - micros(), spacing) INTO wait FROM gates WHERE name = of_gate FOR UPDATE;
    IF wait > 0 THEN
        RETURN wait;
    ELSIF (SELECT count(*) FROM passes WHERE gate = of_gate AND id <> pass) >= at_most THEN
        RETURN -1;
    END IF;
    UPDATE gates SET opens = micros() + spacing WHERE name = of_gate AND spacing > 0;
    INSERT INTO passes SELECT pass, of_gate, me WHERE at_most IS NOT NULL ON CONFLICT DO NOTHING;
    RETURN 0;
END $$;
