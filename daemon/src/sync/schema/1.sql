-- Forge's schema. Machines reach it only through forge.exchange, which is one statement, so that any pooler will do.
-- A released file never changes: a change is the next file, and keeps that function's signature, and so its grants.

create table forge.version (version integer not null);
insert into forge.version values (1);
grant select on forge.version to public;

-- Writers take turns on this row. `seq` is the last change's number: the time in microseconds, made unique.
create table forge.head (seq bigint not null);
insert into forge.head values (1);
-- A machine whose last change is missing here has met another database, or an earlier state of this one.
create table forge.changes (seq bigint primary key);

-- A ledger entry has the same id on every machine that holds it, and its latest version wins.
-- `parts` are: calls; input, cache read, short write, long write and output tokens; unpriced tokens, and a
-- subscription's part of them; then in billionths of a dollar: cost, and its subscription, estimated and earlier parts;
-- saved, and its subscription, masking, compaction, cache and keep-alive parts; saved by routing; guessed, and its
-- subscription part; overstated. `counted` is the cost that counts against ceilings, or null if nothing of it does.
create table forge.entries (
    id uuid primary key,
    revision bigint not null,
    counted bigint check (counted between 0 and 2 ^ 53),
    at timestamptz not null,
    day date not null,
    subscription boolean not null,
    person text not null,
    machine text not null,
    project text not null,
    agent text not null,
    model text not null,
    phase text not null,
    branch text not null,
    within text[] not null,
    parts bigint[] not null check (
        cardinality(parts) = 22 and array_position(parts, null) is null
        and 0 <= all (parts[7:9] || parts[20:21]) and -9007199254740992 <= all (parts) and 9007199254740992 >= all (parts)
    )
);

-- The entries' sums, for reports.
create table forge.totals (
    day date,
    person text,
    project text,
    machine text,
    agent text,
    model text,
    phase text,
    branch text,
    parts bigint[] not null,
    seq bigint not null,
    primary key (day, person, project, machine, agent, model, phase, branch)
);
create index on forge.totals (seq);

-- Their sums since the last reset, for ceilings. A scope is person:ROLE or project:NAME. A quarter is one of an hour,
-- counted from 1970, and quarter 0 holds all time.
create table forge.counts (
    scope text,
    quarter bigint,
    subscription boolean,
    cost bigint not null,
    guessed bigint not null,
    unpriced bigint not null,
    seq bigint not null,
    primary key (scope, quarter, subscription)
);
create index on forge.counts (scope, seq);

-- The scope each:ROLE caps each of a person's projects.
create table forge.limits (
    scope text primary key,
    person text not null,
    amount bigint check (amount >= 0),
    period text,
    zone text,
    enforcement text,
    counts text,
    set_at timestamptz,
    reset_at timestamptz
);

-- What a daemon may spend beyond the counts. `runs` is the part that its open runs hold.
create table forge.leases (
    scope text,
    person text,
    holder text,
    claim bigint not null check (claim >= 0),
    runs bigint not null check (runs >= 0),
    until timestamptz not null,
    primary key (scope, person, holder)
);

-- Outcomes by pattern, and ratings under the empty pattern. One that was taken back keeps its place, with no body.
create table forge.lessons (
    project text,
    pattern text,
    run text,
    person text not null,
    place bigint not null,
    revision bigint not null,
    body jsonb,
    seq bigint not null,
    primary key (project, pattern, run)
);
create index on forge.lessons (project, pattern, place, run);
create index on forge.lessons (project, seq);

create table forge.contacts (person text, machine text, at timestamptz not null, primary key (person, machine));

-- Whatever else a role is granted, it writes only through forge.exchange.
do $$
declare
    name text;
begin
    for name in select tablename from pg_tables where schemaname = 'forge' loop
        execute format('alter table forge.%I enable row level security', name);
        execute format('create policy reading on forge.%I for select using (true)', name);
    end loop;
end $$;

create function forge.add_entries(given json, by_machine text, change bigint) returns void language plpgsql as $$
begin
    with new as (
        select distinct on (id) * from json_to_recordset(given) as (
            id uuid, revision bigint, counted bigint, at bigint, day date, subscription boolean, project text, was text,
            agent text, model text, phase text, branch text, within text[], parts bigint[]
        )
        order by id, revision desc, parts[1:9] desc
    ), old as (
        -- An entry follows its project to a new name, and from a name that only one machine knows to a remote's.
        select e.* from new join entries e using (id)
        where e.person = session_user and (
            (new.revision, new.parts[1:9]) > (e.revision, e.parts[1:9])
            or (new.revision, new.parts[1:9]) = (e.revision, e.parts[1:9])
                and (e.project = new.was or e.project like '% (local %)' and new.project not like '% (local %)')
        )
    ), written as (
        insert into entries as e
        select id, revision, counted, to_timestamp(at), day, subscription, session_user, by_machine, project, agent,
            model, phase, branch, within, parts
        from new
        on conflict (id) do update set
            (revision, counted, at, day, subscription, project, agent, model, phase, branch, within, parts) = (
                excluded.revision, excluded.counted, excluded.at, excluded.day, excluded.subscription, excluded.project,
                excluded.agent, excluded.model, excluded.phase, excluded.branch, excluded.within, excluded.parts
            )
        where e.id in (select id from old)
        returning e.*
    ), changed as (
        select 1 as s, parts as p, * from written union all select -1, parts, * from old
    ), summed as (
        insert into totals as t
        select day, person, project, machine, agent, model, phase, branch, array[
            sum(s * p[1]), sum(s * p[2]), sum(s * p[3]), sum(s * p[4]), sum(s * p[5]), sum(s * p[6]), sum(s * p[7]),
            sum(s * p[8]), sum(s * p[9]), sum(s * p[10]), sum(s * p[11]), sum(s * p[12]), sum(s * p[13]),
            sum(s * p[14]), sum(s * p[15]), sum(s * p[16]), sum(s * p[17]), sum(s * p[18]), sum(s * p[19]),
            sum(s * p[20]), sum(s * p[21]), sum(s * p[22])
        ], change
        from changed where 0 <> any (p)
        group by day, person, project, machine, agent, model, phase, branch
        on conflict on constraint totals_pkey do update
        set seq = change, parts = array(select a + b from unnest(t.parts, excluded.parts) as pair (a, b))
    ), quarters as (
        select project, within, subscription, greatest(date_part('epoch', at)::bigint / 900, 1) as quarter,
            sum(s * counted) as cost, sum(s * p[20]) as guessed, sum(s * p[7]) as unpriced
        from changed where counted is not null
        group by 1, 2, 3, 4
    )
    insert into counts as c
    select scope, slot, subscription, sum(cost), sum(guessed), sum(unpriced), change
    from quarters q
    cross join lateral (
        select 'person:' || session_user union select 'project:' || unnest(q.within || q.project)
    ) as scopes (scope)
    left join limits using (scope)
    cross join unnest(array[0, q.quarter]) as slot
    -- Spend that comes late is from before a reset if its whole quarter is. The machine's clock says which that is.
    where reset_at is null or to_timestamp((q.quarter + 1) * 900) + current_setting('forge.skew')::interval > reset_at
    group by scope, slot, subscription
    on conflict on constraint counts_pkey do update set
        cost = greatest(c.cost + excluded.cost, 0), guessed = greatest(c.guessed + excluded.guessed, 0),
        unpriced = greatest(c.unpriced + excluded.unpriced, 0), seq = change;
end $$;

-- Sets a ceiling, or starts a new count. With `optional`, one that is another's is passed over.
create function forge.carry_out(given jsonb, change bigint) returns void language plpgsql as $$
declare
    its_scope text := given ->> 'scope';
    was_set_at timestamptz := given #>> '{set,set_at}';
    setter text := (select person from limits where scope = its_scope and amount is not null);
begin
    if its_scope not like 'project:%' then
        setter := substr(its_scope, strpos(its_scope, ':') + 1);
    end if;
    if setter <> session_user and not pg_has_role(session_user, current_user, 'member') then
        if (given ->> 'optional')::boolean then
            return;
        end if;
        raise 'the role % set that ceiling, and only it or % can change or reset it', setter, current_user
            using errcode = 'FG002';
    end if;
    insert into limits (scope, person) values (its_scope, session_user) on conflict do nothing;
    if given ->> 'set' is null then
        update limits set reset_at = clock_timestamp() where scope = its_scope;
        update counts set cost = 0, guessed = 0, unpriced = 0, seq = change
        where scope = its_scope and (cost, guessed, unpriced) <> (0, 0, 0);
    else
        -- One that is sent again to a restored database has its time, and gives way to a later one.
        update limits set (person, amount, period, zone, enforcement, counts, set_at) = (
            select session_user, s.*, coalesce(was_set_at, clock_timestamp())
            from jsonb_to_record(given -> 'set') as s (amount bigint, period text, zone text, enforcement text, counts text)
        ) where scope = its_scope and coalesce(set_at < was_set_at, true);
    end if;
end $$;

-- All that a machine reads, as it was at one moment.
create function forge.news(ask jsonb) returns json language plpgsql stable as $$
declare
    days jsonb := ask -> 'days';
begin
    return json_build_object(
        'seq', (select seq from head),
        'skew', date_part('epoch', current_setting('forge.skew')::interval)::bigint,
        'scopes', array(
            select json_build_object(
                'scope', s.name,
                'limit', (select to_json(l) from limits l where l.scope = s.name),
                'counts', array(
                    select json_build_array(quarter, json_agg(json_build_array(subscription, cost, guessed, unpriced)))
                    from counts c
                    where c.scope = s.name and c.quarter in (
                        select quarter from counts n
                        where n.scope = s.name and n.seq > s.since and (quarter = 0 or quarter >= (ask ->> 'quarter')::bigint)
                    )
                    group by quarter
                ),
                'leases', (
                    select json_build_array(
                        least(coalesce(sum(claim), 0), 2e18), least(coalesce(sum(runs), 0), 2e18), count(*)
                    )
                    from leases l
                    where l.scope = s.name and until > clock_timestamp() and (person, holder) <> (session_user, ask ->> 'holder')
                )
            )
            from jsonb_to_recordset(ask -> 'scopes') as s (name text, since bigint)
        ),
        'histories', array(
            select case when exists (select from lessons l where l.project = h.name and l.seq > h.since) or h.since = 0
            then array_to_json(array(
                select json_build_object('pattern', pattern, 'run', run, 'body', body)
                from (select distinct pattern from lessons l where l.project = h.name) as patterns
                cross join lateral (
                    select run, body, place from lessons l
                    where (l.project, l.pattern) = (h.name, patterns.pattern)
                        and (person = session_user or body -> 'turn' is null)
                    order by place desc, run desc limit case patterns.pattern when '' then 200 else 50 end
                ) as latest
                where body is not null
                order by place, run
            )) end
            from jsonb_to_recordset(ask -> 'histories') as h (name text, since bigint)
        ),
        'days', array(
            select json_build_array(day, array(
                select json_build_array(json_build_array(person, machine, project, agent, model, phase, branch), parts)
                from totals t
                where t.day = changed.day and (person = session_user) = (days ->> 'own')::boolean and 0 <> any (parts)
            ))
            from (
                select distinct day from totals
                where seq > (days ->> 'since')::bigint and day > coalesce((days ->> 'after')::date, '-infinity')
                    and (person = session_user) = (days ->> 'own')::boolean
                order by day limit (days ->> 'limit')::bigint
            ) as changed
        ),
        'machines', array(
            select json_build_array(machine, at) from contacts
            where person = session_user and (ask ->> 'machines')::boolean order by at desc limit 20
        )
    );
end $$;

-- It runs with its owner's rights, and takes the person from the login.
create function forge.exchange(ask jsonb, new_entries json) returns json language plpgsql security definer
set search_path = forge, pg_temp set enable_seqscan = off set jit = off set lock_timeout = '20s' as $$
declare
    -- In whole minutes, so that a sound clock has none.
    skew bigint := 60 * round((date_part('epoch', now()) - (ask ->> 'now')::bigint) / 60);
    has_changes boolean := new_entries::text <> '[]' or ask -> 'lessons' <> '[]' or ask -> 'orders' <> '[]';
    since bigint := ask ->> 'since';
    change bigint;
begin
    if (ask ->> 'version')::integer <> (select version from version) then
        raise 'the schema has changed' using errcode = 'FG001';
    elsif since > 1 and not exists (select from changes where seq = since) then
        raise 'the database has lost changes' using errcode = 'FG003';
    end if;
    perform set_config('forge.skew', skew || ' seconds', true);

    if has_changes then
        update head set seq = greatest(seq + 1, (date_part('epoch', now()) * 1e6)::bigint) returning seq into change;
        insert into changes values (change);
        delete from changes where seq < change - 90 * 86400e6::bigint;
        perform add_entries(new_entries, ask ->> 'machine', change);
        perform carry_out(given, change) from jsonb_array_elements(ask -> 'orders') as given;

        -- A negative revision is a change to what the machine last read, and so is the latest.
        insert into lessons as l
        -- Two clones of a repository may send the same.
        select distinct on (project, pattern, run)
            project, pattern, run, session_user, least(place + skew * 1000000, change), revision, body, change
        from jsonb_to_recordset(ask -> 'lessons')
            as (project text, pattern text, run text, place bigint, revision bigint, body jsonb)
        on conflict on constraint lessons_pkey do update set
            body = excluded.body, revision = greatest(l.revision + 1, abs(excluded.revision)), seq = change,
            place = case when l.pattern = '' then excluded.place else l.place end
        where l.person = session_user and (excluded.revision < 0 or excluded.revision > l.revision);
    end if;

    if ask ->> 'leases' is not null then
        perform from head for update;
        delete from leases where (person, holder) = (session_user, ask ->> 'holder') or until < now();
        insert into leases
        select scope, session_user, ask ->> 'holder', claim, runs, clock_timestamp() + interval '30 seconds'
        from jsonb_to_recordset(ask -> 'leases') as (scope text, claim bigint, runs bigint)
        where scope like 'project:%' or scope = 'person:' || session_user;
    end if;

    if not exists (
        select from contacts where (person, machine) = (session_user, ask ->> 'machine') and at > now() - interval '1 minute'
    ) then
        insert into contacts values (session_user, ask ->> 'machine', now())
        on conflict on constraint contacts_pkey do update set at = now();
    end if;
    return news(ask);
end $$;

revoke all on all functions in schema forge from public;

create view forge.spend as
select day, person, machine, project, branch, agent, model, phase, parts[1] as calls,
    round(parts[9] / 1e9, 9) as cost_usd, round((parts[9] - parts[10]) / 1e9, 9) as billed_usd,
    round(parts[10] / 1e9, 9) as subscription_usd, round(parts[13] / 1e9, 9) as saved_usd,
    round(parts[19] / 1e9, 9) as routing_saved_usd, parts[2] as input_tokens, parts[3] as cache_read_tokens,
    parts[4] + parts[5] as cache_write_tokens, parts[6] as output_tokens, parts[7] as unpriced_tokens
from forge.totals where 0 <> any (parts);

create view forge.ceilings as
select split_part(scope, ':', 1) as holder, substr(scope, strpos(scope, ':') + 1) as name,
    round(amount / 1e9, 9) as ceiling_usd, period, zone, enforcement, counts, person as set_by, reset_at
from forge.limits where amount is not null;

create view forge.outcomes as
select to_timestamp(place / 1e6) as at, person, project, pattern, body ->> 'tier' as tier,
    body #>> '{choice,model}' as model, body #>> '{choice,effort}' as effort, body -> 'success' = 'true' as success,
    body ->> 'rating' as rating,
    case jsonb_typeof(body -> 'cost') when 'number' then round((body -> 'cost')::numeric / 1e9, 9) end as cost_usd
from forge.lessons where pattern <> '' and body is not null;

create view forge.machines as select person, machine, at as seen_at from forge.contacts;
