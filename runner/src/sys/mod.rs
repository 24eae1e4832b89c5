//! The operating system's processes: starting, finding, signalling and waiting for them.
#![allow(unsafe_code)]

pub mod inheritance;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod macos;
pub mod process;
pub mod signals;
pub mod spawn;
pub mod wait;
