//! `[[override]]`: settings for single tests.
