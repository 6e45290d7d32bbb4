//! Times and wake-ups as both back ends keep them.

use plane_graph::Time;

use crate::Wake;

pub fn instant(time: Time) -> i64 {
    time.min(Time::MAX).0.cast_signed()
}

pub fn of_wake(wake: Wake) -> Option<i64> {
    match wake {
        Wake::Now => Some(-1),
        Wake::At(time) => Some(instant(time)),
        Wake::Never => None,
    }
}

pub fn wake(column: Option<i64>) -> Wake {
    match column {
        None => Wake::Never,
        Some(..0) => Wake::Now,
        Some(time) => Wake::At(Time(time.cast_unsigned())),
    }
}
