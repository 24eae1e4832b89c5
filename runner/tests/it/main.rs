//! Drives the built `tripline` from outside, in scratch homes.

mod cargo;
mod changed;
mod claims;
mod command_line;
mod comparison;
mod confined;
mod daily;
mod declared;
mod diagnose;
mod exec;
mod faults;
mod gates;
mod home;
mod hook;
mod hook_leftovers;
mod hook_work_tree;
mod init;
mod kinds;
mod lanes;
mod leftovers;
mod merge;
mod observed;
#[cfg(target_os = "linux")]
mod output;
mod released;
mod repo;
mod reports;
mod run_steps;
mod sandbox;
mod scene;
mod set_up;
mod shims;
mod supervision;
mod support;
mod tidy;
mod workers;
