//! Tests that use `plane` as people do: the real binary, real guests and real signals.

pub mod support;
