//! The operating system's processes, signals, sockets and locks.
#![allow(unsafe_code)]

pub mod group_tether;
pub mod held_line;
pub mod inheritance;
#[cfg(target_os = "linux")]
mod linux;
mod listening;
#[cfg(not(target_os = "linux"))]
mod macos;
pub mod own_program;
pub mod pipeline;
pub mod process;
pub mod run_lock;
pub mod signals;
pub mod socket;
pub mod spawn;
pub mod tether;
pub mod wait;
