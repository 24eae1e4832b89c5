//! Findings with one cause are told once.
