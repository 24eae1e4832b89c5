//! Drives the built `tripline` from outside, in scratch homes.

mod cargo;
mod changed;
mod hook;
mod init;
mod kinds;
mod lanes;
mod repo;
mod sandbox;
mod support;
