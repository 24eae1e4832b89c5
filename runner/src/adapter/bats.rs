//! bats.
