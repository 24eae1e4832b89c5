//! Drives the built `tripline` from outside, in scratch homes.

mod sandbox;
mod support;
