//! The key `cwd`.
