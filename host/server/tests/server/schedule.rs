use std::time::Duration;

use plane_graph::{RunId, Time};
use plane_server::schedule::{Calendar, Missed, Overlap, Timetable, Turn};
use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};

const EARLIER: RunId = RunId([1; 10]);
const NEW: RunId = RunId([2; 10]);

fn at(text: &str) -> Time {
    Time(text.parse::<jiff::Timestamp>().unwrap().as_microsecond().try_into().unwrap())
}

fn nightly(missed: Missed, overlap: Overlap) -> Timetable {
    Timetable { cron: "30 2 * * *".into(), zone: "Europe/Berlin".into(), missed, overlap }
}

/// The times that are dealt with by a runtime that looks at each of `looks`.
fn dealt_with(calendar: &Calendar, mut handled: Time, looks: impl IntoIterator<Item = Time>) -> Vec<Time> {
    let look = |now| Timetable::due(calendar, handled, now).inspect(|&due| handled = due);
    looks.into_iter().filter_map(look).collect()
}

fn every(minutes: u64, from: Time, until: Time) -> impl Iterator<Item = Time> {
    (0..).map(move |step| from.after(Duration::from_secs(step * minutes * 60))).take_while(move |&time| time < until)
}

#[test]
fn half_past_two_comes_once_a_day_through_both_changes_of_the_clocks() {
    let (from, until) = (at("2027-01-01T00:00+01"), at("2028-01-01T00:00+01"));
    for (zone, changed) in [
        ("Europe/Berlin", ["2027-03-28T03:00:00+02:00", "2027-10-31T02:30:00+02:00"]),
        ("America/New_York", ["2027-03-14T03:00:00-04:00", "2027-11-07T02:30:00-05:00"]),
    ] {
        let calendar = Calendar::new("30 2 * * *", zone).unwrap();
        let times = dealt_with(&calendar, from, every(25, from, until));
        let times = Vec::from_iter(times.into_iter().map(|time| calendar.show(time)));
        assert_eq!(times.len(), 365);
        assert!(times.windows(2).all(|pair| pair[0][..10] < pair[1][..10]));
        assert!(changed.iter().all(|time| times.iter().any(|it| it == time)), "{zone}");
        assert_eq!(times.iter().filter(|time| !time.contains("T02:30:00")).count(), 1);
    }
}

#[test]
fn downtime_gives_one_run_or_none() {
    let calendar = nightly(Missed::Once, Overlap::Skip).calendar().unwrap();
    // It comes back during the second pass of the hour that the clocks repeat.
    let (back, due) = (at("2027-10-31T02:45+01"), at("2027-10-31T02:30+02"));
    let looks = every(1, back, at("2027-11-01T02:00+01"));
    assert_eq!(dealt_with(&calendar, at("2026-03-01T00:00Z"), looks), [due]);
    assert_eq!(nightly(Missed::Once, Overlap::Skip).turn(due, back, NEW, &[]), Turn::Started(NEW));
    let skipping = nightly(Missed::Skip, Overlap::Skip);
    assert_eq!(skipping.turn(due, back, NEW, &[]), Turn::Missed);
    assert_eq!(skipping.turn(due, due.after(Duration::from_secs(60)), NEW, &[]), Turn::Started(NEW));
}

#[test]
fn yesterdays_run_holds_up_todays_unless_overlap_is_allowed() {
    let due = at("2027-06-01T02:30+02");
    let turn = |overlap, unended: &[RunId]| nightly(Missed::Once, overlap).turn(due, due, NEW, unended);
    assert_eq!(turn(Overlap::Skip, &[EARLIER]), Turn::Overlapped(EARLIER));
    assert_eq!(turn(Overlap::Allow, &[EARLIER]), Turn::Started(NEW));
    assert_eq!(turn(Overlap::Skip, &[NEW]), Turn::Started(NEW));
}

#[test]
fn a_mistyped_line_or_zone_names_the_place_and_the_nearest_spelling() {
    for (line, zone, expected) in [
        ("30 25 * * *", "UTC", "the hour"),
        ("30 2 * * mon-fir", "UTC", "`fri`"),
        ("30 2 * janury *", "UTC", "`jan`"),
        ("30 2 * *", "UTC", "has 4"),
        ("*/0 * * * *", "UTC", "the minute"),
        ("@dialy", "UTC", "`@daily`"),
        ("@daily", "Europe/Berln", "`Europe/Berlin`"),
    ] {
        let failure = Calendar::new(line, zone).unwrap_err();
        assert!(format!("{failure:?}").contains(expected), "{line}: {failure:?}");
    }
    let next = |line, zone| Calendar::new(line, zone).unwrap().next_after(at("2027-01-01T12:00Z"));
    assert_eq!(next(" 30\t2 * *  MON \r\n", "europe/berlin"), Some(at("2027-01-04T02:30+01")));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_time_is_dealt_with_twice_or_early_however_the_clock_moves(
        fields in vec(select(&["*", "*", "*", "1", "2", "2,3", "1-5", "*/7", "L", "sun", "61", "-", "é"][..]), 5),
        zone in select(&["UTC", "Europe/Berlin", "Australia/Lord_Howe"][..]),
        minutes in vec(0..6000_u64, 1..20),
    ) {
        let Ok(calendar) = Calendar::new(&fields.join(" "), zone) else { return Ok(()) };
        let start = at("2027-03-26T00:00Z");
        let looks = Vec::from_iter(minutes.iter().map(|minutes| start.after(Duration::from_secs(minutes * 60 + 7))));
        let times = dealt_with(&calendar, start, looks.clone());
        prop_assert!(times.windows(2).all(|pair| pair[0] < pair[1]));
        let latest = *looks.iter().max().unwrap();
        let all = std::iter::successors(calendar.next_after(start), |&time| calendar.next_after(time));
        let all = Vec::from_iter(all.take_while(|&time| time <= latest));
        prop_assert!(times.iter().all(|time| all.contains(time)));
        prop_assert_eq!(times.last(), all.last());
    }
}
