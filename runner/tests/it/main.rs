//! Drives the built `tripline` from outside, in scratch homes.

mod cargo;
mod changed;
mod command_line;
mod comparison;
mod confined;
mod faults;
mod diagnose;
mod exec;
mod hook;
mod init;
mod kinds;
mod lanes;
mod merge;
mod observed;
mod repo;
mod reports;
mod sandbox;
mod scene;
mod supervision;
mod support;
