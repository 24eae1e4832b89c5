//! The operating system's processes, signals, sockets and locks.
#![allow(unsafe_code)]

pub mod inheritance;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod macos;
pub mod process;
pub mod run_lock;
pub mod signals;
pub mod socket;
pub mod spawn;
pub mod wait;
