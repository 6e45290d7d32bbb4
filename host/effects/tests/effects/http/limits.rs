use std::{num::NonZeroU32, pin::pin, time::Duration};

use plane_effects::{DEFAULT_CONCURRENCY, HostLimit};
use plane_graph::{http::HttpCall, seam::Permit};
use tokio::time::{Instant, timeout};

use super::rig::{Rig, get};

const HOUR: Duration = Duration::from_secs(3600);

/// Its action is never run, so nothing is sent.
async fn permit(rig: &Rig, host: &str) -> Permit {
    rig.check(HttpCall::Send(get(&format!("https://{host}/")))).await.ok().unwrap()
}

#[tokio::test(start_paused = true)]
async fn requests_wait_for_a_place_and_a_new_limit_reaches_them() {
    let rig = Rig::new(&["*"]);
    let mut held = Vec::new();
    for _ in 0..DEFAULT_CONCURRENCY {
        held.push(permit(&rig, "a.test").await);
    }
    permit(&rig, "b.test").await;
    let mut next = pin!(permit(&rig, "a.test"));
    assert!(timeout(HOUR, &mut next).await.is_err());
    held[0] = timeout(HOUR, async { (drop(held.pop()), next.await).1 }).await.unwrap();

    let limit = |most| rig.world.set_host_limits(vec![HostLimit::new("*.test", NonZeroU32::new(most), None).unwrap()]);
    limit(2);
    let mut next = pin!(permit(&rig, "a.test"));
    assert!(timeout(HOUR, &mut next).await.is_err());
    limit(100);
    assert!(timeout(HOUR, next).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_rate_spaces_requests_out() {
    let limit = HostLimit::new("a.test", None, Some(Duration::from_millis(100))).unwrap();
    let rig = Rig::with(&["*"], |options| options.host_limits = vec![limit]);
    let began = Instant::now();
    for _ in 0..11 {
        permit(&rig, "a.test").await;
        permit(&rig, "b.test").await;
    }
    assert_eq!(began.elapsed().as_millis(), 1000);
}
