//! Doctests.
