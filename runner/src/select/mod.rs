//! Which tests run, in which shard and in what order.

mod affected;
pub mod cache;
pub mod changed;
mod changed_files;
mod choice;
mod coverage;
mod expression;
pub mod last_run;
mod matrix;
mod paths;
mod plan;
mod results;
#[cfg(test)]
pub mod samples;
mod selection;
mod selector;
mod shard;
pub mod timings;

pub use coverage::check_coverage;
pub use expression::IdExpression;
pub use matrix::{matrix_github, matrix_json};
pub use plan::{Plan, SelectionStamp};
pub use results::{RecordedResults, RecordedTest};
pub use selection::Selection;
pub use selector::{TestSelector, name_one_of};
pub use shard::{Shard, lane_names, shard_of};
