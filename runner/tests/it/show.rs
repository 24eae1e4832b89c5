//! `tripline show`.
