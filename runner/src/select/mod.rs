//! Which tests run, in which shard and in what order.
//!
//! The command line becomes a [`Selection`] before any test is listed, so that only the families which it needs are
//! built and listed. [`Selection::plan`] then takes the listed tests and gives a [`Plan`], which the engine runs.
//!
//! - `selector` reads a path or a name, and `lines` reads `FILE:LINE`. The expression of `-k` is in `model`.
//! - `changed` (`--changed`) and `last_run` (`--rerun-failed`) each say which families and files are `affected`. So
//!   does `pushed`, for the hook.
//! - `code` names the code that a run tests, for `merge`.
//! - `shard` splits a lane by the committed `timings`, and `matrix` lists the shards for a CI system.
//! - `groups` keeps the tests of one group together, in the shards and in the plan.
//! - `ownership_check` is `--check-coverage`.
//! - `cache` is `--cached`. It has no part in the plan: the engine asks it about each planned test.
//!
//! A [`TestCase`](crate::model::TestCase) is one test. Such a test may be a whole file that holds several cases, and a
//! `choice` says which of those are meant. Most code here refers to a test by its index in the list of all tests.

mod affected;
pub mod cache;
pub mod changed;
mod changed_files;
mod choice;
pub mod code;
mod groups;
pub mod last_run;
mod lines;
mod matrix;
mod ownership_check;
mod paths;
mod plan;
pub mod pushed;
mod referrers;
mod results;
#[cfg(test)]
pub mod samples;
mod save_pace;
mod selection;
mod selector;
mod shard;
pub mod timings;

pub use affected::AffectedFamilies;
pub use changed_files::{MergeBase, hidden_edits, merge_base};
pub use matrix::{matrix_github, matrix_json};
pub use ownership_check::check_ownership;
pub use paths::{FileGlobs, TestFiles};
pub use plan::{Plan, SelectionStamp};
pub use results::{RecordedResults, RecordedTest};
pub use save_pace::SavePace;
pub use selection::Selection;
pub use selector::{NameRules, TestSelector, name_one_of};
pub use shard::{Shard, lane_names, shard_of};
