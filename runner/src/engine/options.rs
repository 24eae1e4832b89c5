//! What a command asks of the run as a whole. What it changes of the families is in `config/flags.rs`.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::model::Layers;
use crate::select::cache::OtherTrees;
use crate::worker::protocol::Streams;

#[derive(Debug, Clone)]
pub struct RunOptions {
    /// The most jobs that run at once.
    pub jobs: usize,
    /// How often each test runs, as long as it passes.
    pub runs: u32,
    pub fail_fast: bool,
    /// Keeps the sandboxes of tests that fail.
    pub keep: bool,
    pub streams: Streams,
    /// The layers that are left on.
    pub layers: Layers,
    /// No job starts without these, unless its family switches them off.
    pub required_layers: Layers,
    pub allow_write: Vec<String>,
    /// The folders that builds write in, such as Cargo's target directory. Tests may write there too.
    pub build_folders: Vec<PathBuf>,
    /// The files that the caller sent the output to, with symlinks resolved.
    pub output_streams: Vec<PathBuf>,
    /// Files that the command itself writes meanwhile.
    pub own_files: Vec<PathBuf>,
    /// Reports what each test touched outside its sandbox, for `prove`.
    pub record_touches: bool,
    /// Reports what each test read, for `--cached`.
    pub record_inputs: bool,
    /// The inputs are recorded only for `other_trees`, and not for the cache.
    pub is_uncached: bool,
    /// For a run in a checkout: records the inputs of the families with `cache = false` too.
    pub record_every_family: bool,
    /// For a run in a checkout: where tests should have no need to look.
    pub other_trees: OtherTrees,
    /// For a run in a checkout: tests get no way into git's folders, which it shares with the user's work trees.
    pub spares_repository: bool,
    /// For `exec`: the words of the command that runs in place of a test. A private `/tmp` goes on showing what they
    /// name.
    pub command: Vec<OsString>,
}

impl Default for RunOptions {
    fn default() -> Self {
        Self {
            jobs: std::thread::available_parallelism().map_or(1, usize::from),
            runs: 1,
            fail_fast: false,
            keep: false,
            streams: Streams::Captured,
            layers: Layers::ALL,
            required_layers: Layers::EMPTY,
            allow_write: Vec::new(),
            build_folders: Vec::new(),
            output_streams: Vec::new(),
            own_files: Vec::new(),
            record_touches: false,
            record_inputs: false,
            is_uncached: false,
            record_every_family: false,
            other_trees: OtherTrees::default(),
            spares_repository: false,
            command: Vec::new(),
        }
    }
}
