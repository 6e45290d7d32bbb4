//! Watches the weather at a place until it is told to stop. Between readings it costs nothing.

use std::time::Duration;

use plane::{FailureKind, Outcome, Result, Retry, done, http, next, report, step};

#[plane::config]
struct Settings {
    /// Open-Meteo's forecast, or a server that answers like it.
    #[plane(default = "https://api.open-meteo.com/v1/forecast")]
    api: String,
}

#[plane::data]
#[derive(Clone, Copy)]
struct Place {
    /// Degrees north.
    #[plane(min = -90, max = 90)]
    lat: f64,
    /// Degrees east.
    #[plane(min = -180, max = 180)]
    lon: f64,
}

#[plane::data]
#[derive(Clone, Copy, PartialEq)]
struct Reading {
    #[serde(alias = "temperature_2m")]
    celsius: f64,
    #[serde(alias = "wind_speed_10m")]
    wind_kmh: f64,
}

#[plane::commands]
enum Command {
    /// Watches another place, and replies with its weather.
    Coordinates(Place),
    /// Replies with the weather at once.
    Now,
    /// Ends the watch with its last reading.
    Stop,
}

/// Reports each change in the weather.
#[plane::node(commands = Command)]
fn weather(
    /// Degrees north.
    #[plane(default = 52.52, min = -90, max = 90)]
    lat: f64,
    /// Degrees east.
    #[plane(default = 13.41, min = -180, max = 180)]
    lon: f64,
    /// Seconds between readings.
    #[plane(default = 600, min = 1)]
    every: u64,
) -> Result<Outcome<Option<Reading>>> {
    let place = Place { lat, lon };
    next(watch, (place, every, look(place, None)?))
}

/// Waits once, and hands its place on. So no record grows, however long the watch lasts.
#[plane::node(commands = Command)]
fn watch(mut place: Place, every: u64, mut last: Option<Reading>) -> Result<Outcome<Option<Reading>>> {
    let message = plane::receive_within(Duration::from_secs(every))?;
    match message.as_ref().map(|message| &message.command) {
        Some(Command::Stop) => return done(last),
        Some(&Command::Coordinates(other)) => (place, last) = (other, None),
        Some(Command::Now) | None => {}
    }
    let reading = look(place, last)?;
    if let Some(message) = message {
        message.reply(reading)?;
    }
    next(watch, (place, every, reading.or(last)))
}

/// Takes a reading, and reports it if it is news. A server that is down does not end the watch.
fn look(place: Place, last: Option<Reading>) -> Result<Option<Reading>> {
    match step(fetch, place).retry(Retry::attempts(3).delay(Duration::from_millis(200))).call() {
        Ok(reading) => {
            if last != Some(reading) {
                let (Place { lat, lon }, Reading { celsius, wind_kmh }) = (place, reading);
                report::info(format_args!("{lat}, {lon}: {celsius} °C, wind {wind_kmh} km/h"));
            }
            Ok(Some(reading))
        }
        Err(failure) if matches!(failure.kind, FailureKind::Error | FailureKind::Timeout | FailureKind::Invalid) => {
            report::warn(failure.context("no reading"));
            Ok(None)
        }
        Err(failure) => Err(failure),
    }
}

/// Asks for the weather at a place.
#[plane::node]
fn fetch(place: Place) -> Result<Reading> {
    #[plane::data]
    struct Forecast {
        current: Reading,
    }

    let request = http::get(plane::config::<Settings>()?.api)
        .query([("latitude", place.lat), ("longitude", place.lon)])
        .query([("current", "temperature_2m,wind_speed_10m")]);
    Ok(request.timeout(Duration::from_secs(20)).send()?.json::<Forecast>()?.current)
}
