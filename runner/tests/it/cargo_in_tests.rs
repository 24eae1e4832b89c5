//! Tests that run Cargo themselves.
