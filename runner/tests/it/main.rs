//! Drives the built `tripline` from outside, in scratch homes.

mod cargo;
mod changed;
mod command_line;
mod hook;
mod init;
mod kinds;
mod lanes;
mod merge;
mod repo;
mod reports;
mod sandbox;
mod support;
