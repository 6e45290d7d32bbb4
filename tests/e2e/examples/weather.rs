use serde_json::json;

use crate::support::{Response, TestHome, TestServer, guest};

#[test]
fn it_polls_takes_commands_and_outlives_a_crash_and_an_outage() {
    let server = TestServer::start(|request| match request.path.split(['=', '&']).nth(1).unwrap().parse::<f64>() {
        Ok(0.0) => Response::new(503, "down"),
        latitude => Response::json(&json!({ "current": { "temperature_2m": latitude.unwrap(), "wind_speed_10m": 3 } })),
    });
    let home = TestHome::new();
    home.configure(&format!("[plugins.weather.config]\napi = \"{}\"\n", server.url("/forecast")));
    home.plane(&["run", guest("weather")]).exits(1).says("--allow-net");

    let run = home.detach(&[guest("weather"), "--every", "1", "--allow-net", &server.host()]);
    let polled = server.wait_for_requests(2);
    assert_eq!(polled[1].path, "/forecast?latitude=52.52&longitude=13.41&current=temperature_2m%2Cwind_speed_10m");
    let send = |command: &[&str]| home.plane(&[&["send", &run], command].concat());
    assert_ne!(send(&["coordinates", "--lat", "91", "--lon", "0"]).says("lat").code, Some(0));
    assert_eq!(send(&["coordinates", "--lat", "0", "--lon", "0"]).ok().json(), json!(null));
    let london = json!({ "celsius": 51.5, "wind_kmh": 3.0 });
    assert_eq!(send(&["coordinates", "--lat", "51.5", "--lon", "-0.1"]).ok().json(), london);

    home.kill_runtime();
    assert_eq!(send(&["now"]).ok().json(), london);
    send(&["stop"]).ok();
    assert_eq!(home.wait_for_status(&run, "done")["result"], london);
    let logs = home.plane(&["logs", &run]).ok().stdout;
    assert_eq!(logs.matches("51.5, -0.1: 51.5 °C").count(), 1, "{logs}");
}
