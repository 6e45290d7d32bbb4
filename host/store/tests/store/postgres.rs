//! What is particular to a shared store: its address, its layout, leases, turns and gates.

use std::time::Duration;

use futures::future::join_all;
use plane_graph::{Failure, RunId, usage::Charge};
use plane_store::{
    Address, Archive, Birth, Budget, Budgets, Commit, DEFAULT_QUEUE, Fleet, Member, Placement, Postgres, Sought, Store,
    StoreError, Wake,
};
use tokio::time::{sleep, timeout};

use crate::{
    database::{Database, PASSWORD, as_owner, sql},
    fixtures::Owner,
};

pub async fn try_open(url: &str) -> Result<Postgres, StoreError> {
    let (name, machine, queues) = ("test".into(), "@test".into(), vec![DEFAULT_QUEUE.into()]);
    let member = Member { name, machine, queues, most: 100, lease: Duration::from_secs(600) };
    Postgres::open(&Address::parse(url, None)?, member).await
}

async fn members<const N: usize>() -> (String, [Postgres; N]) {
    let url = Database::shared().create();
    let opened = join_all([&url; N].map(|url| try_open(url))).await;
    (url, Vec::from_iter(opened.into_iter().map(Result::unwrap)).try_into().ok().unwrap())
}

fn released(commit: Commit) -> Commit {
    Commit { placement: Placement { release: true, ..commit.placement.clone() }, ..commit }
}

async fn claim(store: &Postgres, most: usize) -> Vec<RunId> {
    store.claim_ready(&[DEFAULT_QUEUE.into()], most).await.unwrap().runs.iter().map(|it| it.run).collect()
}

#[tokio::test]
async fn many_processes_lay_out_one_database() {
    let (url, stores) = members::<8>().await;
    assert!(stores.iter().all(|store| store.identity() == stores[0].identity()));
    assert_eq!(stores[0].members().await.unwrap().len(), 8);

    sql(&url, "UPDATE plane.store SET format = 99");
    assert!(matches!(try_open(&url).await.err(), Some(StoreError::Newer { found: 99, .. })));
    sql(&url, "DROP TABLE plane.store");
    assert!(try_open(&url).await.err().unwrap().to_string().contains("another program's tables"));
}

#[test]
fn only_loopback_is_plain_unless_the_url_says_so() {
    for (url, is_encrypted) in [
        ("postgres://u@127.0.0.1/d", false),
        (" POSTGRESQL://u@LocalHost:5/d\r\n", false),
        ("postgres://u@[::1]/d", false),
        ("postgres://u@%2Frun%2Fpostgresql/d", false),
        ("postgres://u@db.example/d?sslmode=disable", false),
        ("postgres://u@db.example/d", true),
        ("postgres://u@db.example/d?sslmode=prefer", true),
        ("postgres://u@localhost,db.example/d", true),
        ("postgres://u@localhost/d?hostaddr=192.0.2.1", true),
        ("postgres://u@localhost/d?sslmode=require", true),
    ] {
        assert_eq!(Address::parse(url, None).unwrap().is_encrypted(), is_encrypted, "{url}");
    }
}

#[test]
fn no_url_gives_its_password_away() {
    let marks = ["@", "/", "?", "#", ":", "&", "=", " ", "%", ",", "?sslmode=", "?sslrootcert="];
    for (first, second) in marks.iter().flat_map(|first| marks.map(|second| (first, second))) {
        let password = format!("SECRET{first}SECRET{second}SECRET");
        for url in [
            format!("postgres://u:{password}@h/d"),
            format!("postgres://u:{password}@h:port/d"),
            format!("mysql://u:{password}@h/d"),
            format!("host=h password={password}"),
        ] {
            let told =
                Address::parse(&url, None).map_or_else(|it| format!("{:?}", Failure::from(it)), |it| it.to_string());
            assert!(!told.contains("SECRET"), "{url}: {told}");
        }
    }
}

#[tokio::test]
async fn a_server_is_trusted_only_with_a_certificate_for_its_name() {
    let server = Database::start("");
    let url = server.create();
    let fails = async |url: String| Failure::from(try_open(&url).await.err().unwrap());
    assert!(fails(format!("{url}?sslmode=require")).await.message.contains("does not support TLS"));
    let wrong = fails(url.replace(PASSWORD, "not-the-password")).await;
    assert!(wrong.message.contains("password authentication failed") && !format!("{wrong:?}").contains("not-the-"));

    let make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout data/server.key \
                -out data/server.crt -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    assert!(as_owner(&server.directory, "openssl").args(make.split_whitespace()).output().unwrap().status.success());
    server.configure("ssl = on");
    server.crash();
    server.resume();
    let trusting = format!("{url}?sslrootcert={}", server.directory.join("data/server.crt").display());
    let store = try_open(&trusting).await.unwrap();
    Owner::of("run").append(&store, &[b"over TLS"]).await;
    let plain = "SELECT count(*) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'plane' AND NOT ssl";
    assert_eq!(sql(&url, plain), "0");
    let stranger = fails(format!("{url}?sslmode=require")).await;
    assert!(stranger.message.contains("certificate") && stranger.hint.unwrap().contains("sslrootcert"));
    assert!(fails(trusting.replace("127.0.0.1", "localhost")).await.message.contains("not valid for name"));
}

#[tokio::test]
async fn a_dismissed_member_appends_nothing() {
    let (url, [first, second]) = members().await;
    let mut owner = Owner { wake: Wake::Now, ..Owner::of("run") };
    owner.append(&first, &[b"start"]).await;
    second.survey().await.unwrap();
    assert!(matches!(second.claim_named(owner.run).await.unwrap(), Sought::Held(_)));

    let term = first.lease().borrow().term;
    sql(&url, &format!("UPDATE plane.members SET lease = '0' WHERE id = {term}"));
    while claim(&second, 9).await != [owner.run] {
        second.survey().await.unwrap();
    }
    assert!(matches!(first.commit(owner.clone().next(&[b"late"])).await, Err(StoreError::Fenced)));
    first.lease().wait_for(|lease| lease.term != term).await.unwrap();
    assert!(matches!(first.commit(owner.next(&[b"later"])).await, Err(StoreError::Fenced)));
    assert_eq!(owner.values(&second).await, ["start"]);
}

#[tokio::test]
async fn a_commit_whose_answer_was_lost_can_be_made_again() {
    let (_, [store]) = members().await;
    let other = Owner::of("other").run;
    let commit = released(Commit { outbox: vec![(other, "once".into())], ..Owner::of("run").next(&[b"start"]) });
    for _ in 0..2 {
        store.commit(commit.clone()).await.unwrap();
    }
    assert_eq!(store.inbox(other).await.unwrap().len(), 1);
}

#[tokio::test]
async fn no_letter_is_missed_by_a_run_that_is_being_let_go() {
    let (_, [owning, sending]) = members().await;
    let mut runs = Vec::new();
    for round in 0..50 {
        let mut owner = Owner::of(round);
        owner.append(&owning, &[b"start"]).await;
        let letter = Commit { outbox: vec![(owner.run, "wake".into())], ..Commit::empty(RunId::default()) };
        tokio::try_join!(owning.commit(released(owner.next(&[]))), sending.commit(letter)).unwrap();
        runs.push(owner.run);
    }
    let mut claimed = Vec::new();
    for _ in 0..10 {
        let (ours, theirs) = tokio::join!(claim(&owning, 50), claim(&sending, 50));
        claimed.extend([ours, theirs].concat());
    }
    runs.sort();
    claimed.sort();
    assert_eq!(claimed, runs);
}

#[tokio::test]
async fn a_large_family_takes_one_turn_a_round() {
    let (_, [store]) = members().await;
    let birth = |rounds| Birth { run: Owner::of(rounds).run, queue: DEFAULT_QUEUE.into(), rounds };
    let placement = Placement { births: (0..500).map(birth).collect(), ..Placement::default() };
    let outbox = placement.births.iter().map(|birth| (birth.run, "start".into())).collect();
    store.commit(Commit { outbox, placement, ..Owner::of("parent").next(&[b"start"]) }).await.unwrap();
    assert_eq!(claim(&store, 100).await.len(), 100);

    let mut small = Owner { wake: Wake::Now, ..Owner::of("small") };
    store.commit(released(small.next(&[b"start"]))).await.unwrap();
    assert!(claim(&store, 3).await.contains(&small.run));
}

#[tokio::test]
async fn a_gate_counts_the_passes_of_all_members() {
    let (_, [first, second]) = members().await;
    let enter = |store| Fleet::enter(store, "gate", Some(2), Duration::ZERO);
    let (given_back, _kept) = (enter(&first).await, enter(&first).await);
    assert!(timeout(Duration::from_millis(300), enter(&second)).await.is_err());
    drop(given_back);
    let _second = enter(&second).await;
    first.leave().await;
    enter(&second).await;
}

#[tokio::test]
async fn no_change_is_missed_while_members_commit() {
    let (_, [reader, first, second]) = members().await;
    let write = async |store: &Postgres, name| {
        for run in 0..100 {
            Owner::of(format!("{name}{run}")).append(store, &[b"start"]).await;
        }
    };
    let read = async {
        let (mut position, mut seen) = (0, 0);
        while seen < 200 {
            let changes = reader.changes(position, 7).await.unwrap();
            (position, seen) = (changes.position, seen + changes.runs.len());
            sleep(Duration::from_millis(1)).await;
        }
        seen
    };
    let all = async { tokio::join!(read, write(&first, "a"), write(&second, "b")).0 };
    assert_eq!(timeout(Duration::from_secs(120), all).await.unwrap(), 200);
}

#[tokio::test]
async fn whoever_gives_up_at_a_gate_leaves_no_pass_behind() {
    let (url, [store]) = members().await;
    // Each pass takes a second to be given, and leaves a trace.
    sql(
        &url,
        "CREATE TABLE given (); CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_sleep(1); INSERT INTO given DEFAULT VALUES; RETURN NEW; END';
        CREATE TRIGGER slow AFTER INSERT ON plane.passes FOR EACH ROW EXECUTE FUNCTION slow()",
    );
    // So that it has several connections at hand.
    join_all([(); 4].map(|()| store.members())).await;
    let until = async |condition: &str| {
        while sql(&url, &format!("SELECT EXISTS ({condition})")) != "t" {
            sleep(Duration::from_millis(20)).await;
        }
    };
    let asked = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
    tokio::select! {
        _ = store.enter("host", Some(1), Duration::ZERO) => {}
        () = until(asked) => {}
    }
    until("SELECT FROM given").await;
    timeout(Duration::from_secs(120), store.enter("host", Some(1), Duration::ZERO)).await.unwrap();
}

#[tokio::test]
async fn a_draw_waits_for_those_under_way_and_a_lost_one_stays_charged() {
    let (_, [ours, theirs]) = members().await;
    let (tokens, family) = (|tokens| Charge { tokens, ..Charge::default() }, RunId::for_key("parent"));
    let [parent, child] = [family, RunId::for_key("child")].map(|run| Budget { run, account: 0, most: tokens(100) });
    let chain = |chain: &[Budget]| Budgets { family, chain: chain.into() };
    ours.nest(&chain(&[child, parent])).await;
    let (above, below) = (chain(&[parent]), chain(&[child]));

    let first = ours.draw(&above, tokens(80)).await.unwrap();
    let mut second = theirs.draw(&below, tokens(60));
    assert!(timeout(Duration::from_millis(200), &mut second).await.is_err());
    first.note_used(tokens(10));
    drop(first);
    let _lost = second.await.unwrap();
    theirs.leave().await;
    assert_eq!(ours.draw(&above, tokens(31)).await.err(), Some(vec![tokens(30)]));
}

#[tokio::test]
async fn a_copy_from_a_dump_counts_as_restored_until_one_member_has_dealt_with_it() {
    let ((url, [original]), copy) = (members().await, Database::shared().create());
    sql(&url, "VACUUM (FULL, FREEZE) plane.origin");
    assert!(!original.is_restored().await.unwrap());
    crate::database::dump_and_restore(&url, &copy);
    let (one, other) = (try_open(&copy).await.unwrap(), try_open(&copy).await.unwrap());
    assert!(one.after_restore(async { Err(StoreError::Full) }).await.is_err());
    assert!(other.is_restored().await.unwrap());

    let done = std::sync::atomic::AtomicU32::new(0);
    let work = || async {
        done.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        sleep(Duration::from_millis(50)).await;
        Ok::<_, StoreError>(())
    };
    tokio::try_join!(one.after_restore(work()), other.after_restore(work())).unwrap();
    assert_eq!((done.into_inner(), one.is_restored().await.unwrap()), (1, false));
}

#[tokio::test]
async fn of_several_hosts_the_one_that_takes_writes_is_used() {
    let (url, standby) = (Database::shared().create(), Database::start(""));
    let name = url.rsplit('/').next().unwrap();
    sql(&standby.url_of("postgres"), &format!("CREATE DATABASE {name}"));
    sql(&standby.url_of("postgres"), &format!("ALTER DATABASE {name} SET default_transaction_read_only = on"));
    let store = try_open(&url.replace('@', &format!("@127.0.0.1:{},", standby.port))).await.unwrap();
    assert_eq!(store.members().await.unwrap().len(), 1);
}
