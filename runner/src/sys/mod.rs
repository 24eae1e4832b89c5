//! The operating system's processes, signals, sockets and locks.
//!
//! `process` is the one interface to processes, and `linux` and `macos` implement it. `descendants` keeps track of
//! those that this process has started, and `spawn` starts a test.
//!
//! Nothing that tripline starts may outlive it, even when tripline is killed. `group_tether` sees to that for a test,
//! `tether` for a build, and `held_line` for the servers of `before`. `run_lock` lets a later run clean up the rest.
//!
//! A "lifeline" is a socket on which a process waits for the other end to close. The kernel closes that end when its
//! owner dies, so the news arrives however the owner died.
#![allow(unsafe_code)]

mod descendants;
pub mod group_tether;
pub mod held_line;
pub mod inheritance;
#[cfg(target_os = "linux")]
mod linux;
pub mod listening;
pub mod locks;
#[cfg(any(test, not(target_os = "linux")))]
mod lsof;
#[cfg(not(target_os = "linux"))]
mod macos;
pub mod named_lock;
mod output_relay;
pub mod own_program;
pub mod pipeline;
#[cfg(target_os = "linux")]
mod proc_net;
pub mod process;
pub mod run_lock;
pub mod signals;
pub mod socket;
pub mod spawn;
pub mod tether;
pub mod wait;

#[cfg(not(target_os = "linux"))]
pub use self::macos::temp_folders_of_user;

/// The temporary folders that the system gives each user besides TMPDIR. Linux has none.
#[cfg(target_os = "linux")]
pub fn temp_folders_of_user() -> Vec<std::path::PathBuf> {
    Vec::new()
}
