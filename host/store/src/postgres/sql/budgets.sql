-- The budgets for models, on which a run and its child runs draw from any member.
-- Those of one family change only under the advisory lock (1886151023, family).

-- Its name is that of its run, a space and a number. Sums are numeric, since a provider may report anything.
CREATE TABLE budgets (
    name text COLLATE "C" PRIMARY KEY,
    above text,
    most_tokens bigint NOT NULL,
    most_cost bigint NOT NULL,
    tokens numeric NOT NULL DEFAULT 0,
    cost numeric NOT NULL DEFAULT 0
);
-- What attempts under way have set aside. If their member is dismissed, all of it stays charged.
CREATE TABLE draws (
    id bigint PRIMARY KEY,
    member bigint NOT NULL,
    budgets text[] NOT NULL,
    tokens bigint NOT NULL,
    cost bigint NOT NULL
);

-- Puts each budget within the next. It is not synced, as a commit follows before anything relies on it.
CREATE FUNCTION nest(family text, names text[], token_limits bigint[], cost_limits bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    PERFORM pg_advisory_xact_lock(1886151023, hashtext(family));
    INSERT INTO budgets AS b (name, above, most_tokens, most_cost)
    SELECT names[i], names[i + 1], token_limits[i], cost_limits[i] FROM generate_subscripts(names, 1) AS i
    ON CONFLICT (name) DO UPDATE SET (above, most_tokens, most_cost)
        = (coalesce(excluded.above, b.above), excluded.most_tokens, excluded.most_cost);
END $$;

-- Takes from the first budget and all above it, and gives no row. Or else it gives what is left of those
-- that lack what is needed, and whether that may yet change.
CREATE FUNCTION draw(
    family text, names text[], token_limits bigint[], cost_limits bigint[], me bigint, ticket bigint,
    taken_tokens bigint, taken_cost bigint
) RETURNS TABLE (tokens_left bigint, cost_left bigint, is_busy boolean) LANGUAGE plpgsql AS $$
DECLARE
    chain text[] := '{}';
    b budgets;
    is_short boolean := false;
BEGIN
    IF NOT is_member(me) THEN
        RAISE 'this process has lost its lease' USING ERRCODE = 'lock_not_available';
    END IF;
    PERFORM nest(family, names, token_limits, cost_limits);
    IF EXISTS (SELECT FROM draws WHERE id = ticket) THEN
        RETURN;
    END IF;
    b.above := names[1];
    LOOP
        SELECT * INTO b FROM budgets WHERE name = b.above COLLATE "C";
        EXIT WHEN NOT FOUND OR b.name = ANY (chain);
        chain := chain || b.name;
        tokens_left := greatest(b.most_tokens - b.tokens, 0);
        cost_left := greatest(b.most_cost - b.cost, 0);
        IF taken_tokens > tokens_left OR taken_cost > cost_left THEN
            is_short := true;
            is_busy := EXISTS (SELECT FROM draws d WHERE b.name = ANY (d.budgets));
            RETURN NEXT;
        END IF;
    END LOOP;
    IF NOT is_short THEN
        UPDATE budgets SET tokens = tokens + taken_tokens, cost = cost + taken_cost WHERE name = ANY (chain);
        INSERT INTO draws VALUES (ticket, me, chain, taken_tokens, taken_cost);
    END IF;
END $$;

-- Charges what an attempt has used, in place of what it had set aside.
CREATE FUNCTION settle(family text, ticket bigint, used_tokens bigint, used_cost bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    d draws;
BEGIN
    PERFORM pg_advisory_xact_lock(1886151023, hashtext(family));
    DELETE FROM draws WHERE id = ticket RETURNING * INTO d;
    IF FOUND THEN
        UPDATE budgets SET tokens = tokens - d.tokens + used_tokens, cost = cost - d.cost + used_cost
        WHERE name = ANY (d.budgets);
        PERFORM pg_notify('plane', 'freed');
    END IF;
END $$;
