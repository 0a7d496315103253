//! Runs `cuda-gl-view` under Xvfb on the test driver, against real exports.
#![cfg(target_os = "linux")]

#[allow(dead_code)]
#[path = "../../../tests/support/driver.rs"]
mod driver;
#[allow(dead_code)]
#[path = "../../../tests/support/raw.rs"]
mod raw;

mod lifetime;
mod pictures;
mod rig;
