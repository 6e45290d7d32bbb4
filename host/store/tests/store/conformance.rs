//! The promises of the `Store` trait. Each back end is put through all of them.

use bytes::Bytes;
use futures::future::join_all;
use plane_graph::{
    Digest, RunId, Time, chain,
    event::Payload,
    fold::{RunStatus, Summary},
};
use plane_store::{Change, Commit, Document, Frontier, Indexed, RunQuery, Sqlite, Store, StoreError, TermQuery, Wake};

use crate::fixtures::{Owner, listed, noise};

macro_rules! suite {
    ($($promise:ident),* $(,)?) => {
        mod on_sqlite {$(
            #[tokio::test]
            async fn $promise() {
                let directory = tempfile::tempdir().unwrap();
                super::$promise(&super::Sqlite::open(directory.path().join("plane.db")).unwrap()).await;
            }
        )*}

        mod on_postgres {$(
            #[tokio::test]
            async fn $promise() {
                let url = crate::database::Database::shared().create();
                super::$promise(&crate::postgres::try_open(&url).await.unwrap()).await;
            }
        )*}
    };
}

suite!(
    batches_come_back_from_any_event,
    large_values_come_back,
    a_claim_fences_earlier_owners,
    a_run_is_created_once,
    no_change_is_missed_after_a_purge,
    a_seal_has_its_number_to_itself,
    a_failing_commit_spares_the_others,
    letters_wait_until_they_are_consumed,
    the_frontier_follows_the_last_commit,
    every_condition_of_a_query_holds,
    purge_spares_shared_chunks,
    purge_spares_plugins_that_are_needed,
    documents_are_kept_by_kind_and_name,
    the_index_can_be_rebuilt,
    terms_and_outlines_are_kept,
    erasing_lets_go_of_values,
);

async fn batches_come_back_from_any_event(store: &dyn Store) {
    let mut owner = Owner::of("run");
    for _ in 0..3 {
        owner.append(store, &[b"one", b"two"]).await;
    }
    Owner::of("other").append(store, &[b"three"]).await;
    for (from, bytes, expected) in
        [(0, usize::MAX, &[0, 2, 4][..]), (3, usize::MAX, &[2, 4]), (2, 0, &[2]), (6, 0, &[]), (u64::MAX, 0, &[])]
    {
        let batches = store.batches(owner.run, from, bytes).await.unwrap();
        assert_eq!(batches.iter().map(|batch| batch.first).collect::<Vec<_>>(), expected);
    }
    assert_eq!(store.batches(RunId::default(), 0, 0).await.unwrap(), []);
}

async fn large_values_come_back(store: &dyn Store) {
    let values = [noise(1, 4096), noise(2, 3_000_000), vec![0; 20_000_000]];
    let mut owner = Owner::of("run");
    owner.append(store, &values.each_ref().map(|value| &value[..])).await;
    assert!(owner.values(store).await == values);
    assert_eq!(store.value(&Payload::Erased { len: 3 }).await.unwrap(), None);
    assert!(matches!(store.chunks(&[Digest::default()]).await, Err(StoreError::Damaged(_))));
}

async fn a_claim_fences_earlier_owners(store: &dyn Store) {
    let mut first = Owner::of("run");
    first.fence = store.claim(first.run).await.unwrap().fence;
    assert_eq!(listed(store, RunQuery::default()).await, []);
    first.append(store, &[b"first"]).await;

    let claim = store.claim(first.run).await.unwrap();
    assert_eq!(claim.head, first.head);
    let mut second = Owner { fence: claim.fence, ..first.clone() };
    let late = Commit { outbox: vec![(first.run, "late".into())], ..first.next(&[b"late"]) };
    assert!(matches!(store.commit(late).await, Err(StoreError::Fenced)));
    second.append(store, &[b"second"]).await;
    assert_eq!(second.values(store).await, ["first", "second"]);
    assert_eq!(store.inbox(first.run).await.unwrap(), []);
}

async fn a_run_is_created_once(store: &dyn Store) {
    let outcomes = join_all((0..8).map(|_| store.commit(Owner::of("run").next(&[b"start"])))).await;
    assert_eq!(outcomes.iter().filter(|outcome| outcome.is_ok()).count(), 1);
    assert!(outcomes.iter().all(|outcome| matches!(outcome, Ok(()) | Err(StoreError::Fenced))));
    assert_eq!(Owner::of("run").values(store).await, ["start"]);
}

async fn a_failing_commit_spares_the_others(store: &dyn Store) {
    let mut gapped = Owner::of("gapped");
    gapped.fence = store.claim(gapped.run).await.unwrap().fence;
    gapped.next(&[b"never committed"]);
    let mut commits: Vec<_> = (0..50).map(|run| Owner::of(run).next(&[b"fine"])).collect();
    commits.insert(25, gapped.next(&[b"after a gap"]));
    let outcomes = join_all(commits.into_iter().map(|commit| store.commit(commit))).await;
    assert_eq!((0..51).filter(|&index| outcomes[index].is_err()).collect::<Vec<_>>(), [25]);
    assert_eq!(listed(store, RunQuery::default()).await.len(), 50);
    assert!(gapped.values(store).await.is_empty());
}

async fn letters_wait_until_they_are_consumed(store: &dyn Store) {
    let (mut sender, mut recipient) = (Owner::of("sender"), Owner::of("recipient"));
    let outbox = vec![(recipient.run, "one".into()), (recipient.run, "two".into())];
    store.commit(Commit { outbox: outbox.clone(), ..sender.next(&[b"sent"]) }).await.unwrap();
    let letters = store.inbox(recipient.run).await.unwrap();
    assert_eq!(letters.iter().map(|letter| &letter.body).collect::<Vec<_>>(), ["one", "two"]);
    assert_eq!(store.frontier(Time(0)).await.unwrap().due, [recipient.run]);

    store.commit(Commit { consumed: vec![letters[0].id], ..recipient.next(&[]) }).await.unwrap();
    assert_eq!(store.inbox(recipient.run).await.unwrap(), letters[1..]);
    assert_eq!(listed(store, RunQuery::default()).await, [sender.run]);
    store.commit(Commit { consumed: vec![letters[1].id], ..recipient.next(&[b"read"]) }).await.unwrap();
    assert_eq!(store.frontier(Time(0)).await.unwrap().due, []);

    store.commit(Commit { outbox, ..sender.next(&[]) }).await.unwrap();
    assert!(store.inbox(recipient.run).await.unwrap()[0].id > letters[1].id);
}

async fn the_frontier_follows_the_last_commit(store: &dyn Store) {
    let mut owners = [Wake::Now, Wake::At(Time(10)), Wake::At(Time(20)), Wake::Never]
        .map(|wake| Owner { wake, ..Owner::of(format!("{wake:?}")) });
    for owner in &mut owners {
        owner.append(store, &[b"start"]).await;
    }
    let mut frontier = store.frontier(Time(10)).await.unwrap();
    frontier.due.sort_by_key(|&run| run != owners[0].run);
    assert_eq!(frontier, Frontier { due: vec![owners[0].run, owners[1].run], next_wake: Some(Time(20)) });

    for owner in &mut owners {
        owner.wake = Wake::Never;
        owner.append(store, &[]).await;
    }
    assert_eq!(store.frontier(Time::MAX).await.unwrap(), Frontier::default());
}

fn labels(pairs: &[(&str, &str)]) -> std::collections::BTreeMap<String, String> {
    pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect()
}

async fn every_condition_of_a_query_holds(store: &dyn Store) {
    let plain = Summary::default;
    let summaries = [
        Summary { status: RunStatus::Done, plugin: "pay".into(), labels: labels(&[("team", "a")]), ..plain() },
        Summary { status: RunStatus::Waiting, pending: 2, labels: labels(&[("team", "a"), ("o'k", "%")]), ..plain() },
        Summary { status: RunStatus::Failed, plugin: "pay".into(), parent: Some(RunId::default()), ..plain() },
        Summary { cleared: true, ..plain() },
    ];
    let run = |index: usize| Owner::of(index).run;
    for (index, summary) in summaries.into_iter().enumerate() {
        let mut owner = Owner { summary: Summary { labels: summary.labels.clone(), ..plain() }, ..Owner::of(index) };
        owner.append(store, &[b"start"]).await;
        owner.summary = Summary { started: Time(index as u64), ..summary };
        owner.append(store, &[b"more"]).await;
    }
    let any = RunQuery::default;
    for (query, expected) in [
        (any(), &[2, 1, 0][..]),
        (RunQuery { include_cleared: true, limit: Some(2), ..any() }, &[3, 2]),
        (RunQuery { prefix: Some(run(1).to_string()[..4].to_uppercase()), ..any() }, &[1]),
        (RunQuery { prefix: Some(run(0).to_string()), ..any() }, &[0]),
        (RunQuery { prefix: Some("%".into()), ..any() }, &[]),
        (RunQuery { statuses: vec![RunStatus::Done, RunStatus::Failed], ..any() }, &[2, 0]),
        (RunQuery { plugin: Some("pay".into()), only_top_level: true, ..any() }, &[0]),
        (RunQuery { labels: labels(&[("team", "a")]), ..any() }, &[1, 0]),
        (RunQuery { labels: labels(&[("team", "a"), ("o'k", "%")]), ..any() }, &[1]),
        (RunQuery { since: Some(Time(1)), until: Some(Time(1)), ..any() }, &[1]),
        (RunQuery { only_pending: true, ..any() }, &[1]),
    ] {
        let expected: Vec<_> = expected.iter().copied().map(run).collect();
        assert_eq!(listed(store, query.clone()).await, expected, "{query:?}");
    }
}

async fn purge_spares_shared_chunks(store: &dyn Store) {
    let (shared, own) = (noise(1, 100_000), noise(2, 100_000));
    let (mut gone, mut kept) = (Owner::of("gone"), Owner::of("kept"));
    kept.append(store, &[&shared]).await;
    let commit = gone.next(&[&shared, &own]);
    let last_chunk = commit.sealed.as_ref().unwrap().chunks.last().unwrap().0;
    store.commit(commit).await.unwrap();

    store.purge(&[gone.run, RunId::default()]).await.unwrap();
    assert_eq!(listed(store, RunQuery::default()).await, [kept.run]);
    assert!(kept.values(store).await == [shared]);
    assert!(store.chunks(&[last_chunk]).await.is_err());
    assert!(matches!(store.commit(gone.next(&[b"late"])).await, Err(StoreError::Fenced)));

    let mut again = Owner::of("gone");
    again.append(store, &[b"anew"]).await;
    assert_eq!(again.values(store).await, ["anew"]);
}

async fn purge_spares_plugins_that_are_needed(store: &dyn Store) {
    let (wasm, digest) = (Bytes::from("wasm"), Digest::of(b"wasm"));
    let put = || async { store.put_plugin(digest, wasm.clone()).await.unwrap() };
    let pin = |run| store.commit(Commit { pins: vec![digest], ..Owner::of(run).next(&[b"start"]) });
    let survives_purge_of = async |run| {
        store.purge(&[Owner::of(run).run]).await.unwrap();
        store.plugin(digest).await.unwrap() == Some(wasm.clone())
    };
    put().await;
    pin("first").await.unwrap();
    put().await;
    assert!(survives_purge_of("first").await, "a run is about to start");
    pin("second").await.unwrap();
    assert!(survives_purge_of("first").await, "a run pins it");
    assert!(!survives_purge_of("second").await);

    put().await;
    let schedule = Document { kind: "schedule".into(), name: "daily".into(), body: "{}".into(), plugins: vec![digest] };
    store.put_document(schedule).await.unwrap();
    assert!(survives_purge_of("none").await, "a document lists it");
    store.delete_document("schedule", "daily").await.unwrap();
    assert!(!survives_purge_of("none").await);
}

async fn documents_are_kept_by_kind_and_name(store: &dyn Store) {
    let document = |kind: &str, name: &str, body: &'static str| {
        let plugins = vec![Digest::of(body.as_bytes()), Digest::default()];
        Document { kind: kind.into(), name: name.into(), body: body.into(), plugins }
    };
    for (kind, name, body) in [("a", "y", "old"), ("a", "x", "one"), ("b", "x", "two"), ("a", "y", "new")] {
        store.put_document(document(kind, name, body)).await.unwrap();
    }
    assert!(store.delete_document("b", "x").await.unwrap());
    assert!(!store.delete_document("b", "x").await.unwrap());
    assert_eq!(store.documents("a").await.unwrap(), [document("a", "x", "one"), document("a", "y", "new")]);
    assert_eq!(store.documents("b").await.unwrap(), []);
}

async fn the_index_can_be_rebuilt(store: &dyn Store) {
    let summary = Summary { labels: labels(&[("team", "a")]), ..Summary::default() };
    let (mut idle, mut busy) = (Owner { summary, wake: Wake::At(Time(5)), ..Owner::of("idle") }, Owner::of("busy"));
    idle.append(store, &[b"start"]).await;
    busy.append(store, &[b"start"]).await;
    let stale = store.indexed(busy.run).await.unwrap().unwrap();
    let indexed = Indexed { head: idle.head, summary: idle.summary.clone(), wake: idle.wake };
    assert_eq!(store.indexed(idle.run).await.unwrap().as_ref(), Some(&indexed));

    store.drop_index().await.unwrap();
    assert_eq!(store.unindexed().await.unwrap(), [idle.run, busy.run]);
    assert_eq!(listed(store, RunQuery::default()).await, []);
    busy.append(store, &[b"more"]).await;
    store.reindex(busy.run, stale).await.unwrap();
    store.reindex(idle.run, indexed).await.unwrap();

    assert_eq!(store.unindexed().await.unwrap(), []);
    assert_eq!(store.indexed(busy.run).await.unwrap().unwrap().head, busy.head);
    assert_eq!(listed(store, RunQuery { labels: idle.summary.labels, ..RunQuery::default() }).await, [idle.run]);
    assert_eq!(store.frontier(Time(5)).await.unwrap().due, [idle.run]);
}

async fn no_change_is_missed_after_a_purge(store: &dyn Store) {
    let (archive, mut running) = (store.archive().unwrap(), Owner::of("running"));
    let mut done = Owner { summary: Summary { status: RunStatus::Done, ..Summary::default() }, ..Owner::of("done") };
    for _ in 0..2 {
        running.append(store, &[b"a"]).await;
        done.append(store, &[b"b", b"c"]).await;
    }
    let change = |owner: &Owner, from, resting| Change { run: owner.run, from, head: owner.head, resting };
    let first = archive.changes(0, 2).await.unwrap();
    let rest = archive.changes(first.position, 10).await.unwrap();
    assert_eq!((first.has_more, rest.has_more), (true, false));
    assert_eq!(rest.runs, [change(&running, 1, false), change(&done, 2, true)]);

    for name in ["later", "last"] {
        let position = archive.changes(0, 100).await.unwrap().position;
        store.purge(&[running.run, done.run]).await.unwrap();
        running = Owner::of(name);
        running.append(store, &[b"d"]).await;
        assert_eq!(archive.changes(position, 10).await.unwrap().runs, [change(&running, 0, false)]);
    }
}

async fn a_seal_has_its_number_to_itself(store: &dyn Store) {
    let archive = store.archive().unwrap();
    for number in 0..2 {
        archive.add_seal(number, "first".into()).await.unwrap();
    }
    assert!(matches!(archive.add_seal(1, "second".into()).await, Err(StoreError::Fenced)));
    assert_eq!(archive.seals(1).await.unwrap(), [(1, Bytes::from("first"))]);
    assert_eq!(archive.last_seal().await.unwrap(), Some((1, "first".into())));
}

async fn terms_and_outlines_are_kept(store: &dyn Store) {
    let (archive, mut owner) = (store.archive().unwrap(), Owner::of("run"));
    owner.append(store, &[b"start"]).await;
    let long =
        String::from_iter(noise(1, 1000).iter().filter_map(|&byte| char::from_u32(0x4e00 + u32::from(byte) * 40)));
    let terms = vec![(owner.run, vec!["file a\0b.txt".into(), format!("error {long}")])];
    for span in [[0, 5], [5, 9]] {
        archive.add_terms(terms.clone(), span).await.unwrap();
    }
    assert_eq!(archive.terms_position().await.unwrap(), 9);
    let whole = format!("error {long}");
    for (starts, contains, found) in [("file ", "\0b.", 1), (&whole, "", 1), ("error ", "b.txt", 0), ("ile", "", 0)] {
        let terms = vec![TermQuery { starts: starts.into(), contains: contains.into() }];
        assert_eq!(listed(store, RunQuery { terms, ..RunQuery::default() }).await.len(), found, "{starts}");
    }

    archive.save_outline(owner.run, 1, vec!["a".into(), "b".into()]).await.unwrap();
    archive.save_outline(owner.run, 2, vec!["c".into()]).await.unwrap();
    let parts = join_all([(2, 0), (2, 1), (1, 1)].map(|(len, part)| archive.outline_part(owner.run, len, part))).await;
    assert_eq!(Vec::from_iter(parts.into_iter().map(Result::unwrap)), [Some("c".into()), None, None]);
}

async fn erasing_lets_go_of_values(store: &dyn Store) {
    let (archive, mut owner) = (store.archive().unwrap(), Owner::of("run"));
    let commit = owner.next(&[&noise(1, 100_000)]);
    let sealed = commit.sealed.clone().unwrap();
    store.commit(commit).await.unwrap();
    let (erased, unused) =
        (chain::erase(&sealed.batch, &[0]).unwrap(), Vec::from_iter(sealed.chunks.iter().map(|it| it.0)));
    archive.erase(owner.run, vec![erased.clone()], unused.clone()).await.unwrap();
    archive.scrub().await.unwrap();
    assert!(store.chunks(&unused[..1]).await.is_err());
    let peeks = archive.peek(vec![(RunId::default(), 0), (owner.run, 0)]).await.unwrap();
    assert_eq!(Vec::from_iter(peeks.iter().map(|peek| peek.batches.clone())), [vec![], vec![erased]]);
    assert_eq!(peeks[1].indexed.as_ref().unwrap().head, owner.head);
}
