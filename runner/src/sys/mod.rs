//! The operating system's processes, signals, sockets and locks.
#![allow(unsafe_code)]

mod descendants;
pub mod group_tether;
pub mod held_line;
pub mod inheritance;
#[cfg(target_os = "linux")]
mod linux;
pub mod listening;
#[cfg(any(test, not(target_os = "linux")))]
mod lsof;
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

#[cfg(not(target_os = "linux"))]
pub use self::macos::temp_folders_of_user;

#[cfg(target_os = "linux")]
pub fn temp_folders_of_user() -> Vec<std::path::PathBuf> {
    Vec::new()
}
