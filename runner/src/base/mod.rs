//! What any program needs: errors, the host, paths, text, git and stored files. It knows nothing of tests.

pub mod atomic;
pub mod bounded;
pub mod bytecode;
pub mod clock;
pub mod digest;
pub mod error;
mod escapes;
pub mod fingerprint;
pub mod git;
pub mod git_index;
pub mod glob;
pub mod host;
pub mod journal;
pub mod lines;
pub mod log;
pub mod node_caches;
pub mod open_folder;
pub mod paths;
pub mod remove;
pub mod stored;
pub mod text;
pub mod walk;
pub mod work_trees;
