//! Drives the built `tripline` from outside, in scratch homes.

mod cargo;
mod init;
mod kinds;
mod sandbox;
mod support;
