//! What a run says: lines as it goes, and the report at its end.
//!
//! The engine's outcome holds typed values. [`Wording`] puts them into words, and gives a [`Report`], whose types are
//! in `wire` and `wire_run`. Every format is made from a `Report` alone, so one that was [`read`](fn@read) back or
//! [merged](fn@merge) looks the same as a fresh one.
//!
//! - The formats are `terminal` (with `layout`, `progress` and `summary`), `junit`, `html`, `markdown` and `github`.
//!   `outputs` writes the files that the command line asks for.
//! - `project_junit` makes the JUnit file that a project asks pytest for. It alone needs more than the report.
//! - `last_run` keeps the report of the last run, and words it for `tripline show`.
//! - `causes` finds the tests that tripped alike, and `allowances` makes one registry line for all of them.
//! - `against`, `counts`, `details`, `phrases`, `protection`, `quarantine`, `rerun` and `screens` hold the words that
//!   the formats share.
//!
//! Names, reasons and output come from tests, and may look like markup, terminal sequences or CI commands. Each format
//! escapes them with `base::text` as it writes them.

mod against;
mod allowances;
mod causes;
mod counts;
mod details;
mod format;
pub mod github;
mod html;
mod junit;
mod last_run;
mod layout;
mod markdown;
mod merge;
mod outputs;
mod phrases;
mod progress;
pub mod project_junit;
pub mod protection;
mod quarantine;
mod read;
mod rerun;
#[cfg(test)]
mod samples;
mod screens;
mod skips;
mod summary;
mod terminal;
mod wire;
mod wire_run;
pub mod wording;

pub use against::{Against, AgainstOutcome, HunkResult};
pub use allowances::AllowEntry;
pub use causes::FindingCause;
pub use details::{Warning, Xfail};
pub use format::is_report;
pub use last_run::{LastRun, OpenRecord};
pub use layout::render_findings;
pub use merge::{Part, add_trial, merge, no_floor_note};
pub use outputs::Outputs;
pub use read::read;
pub use screens::Screen;
pub use skips::{forbidden_skips, nothing_tested, skips_for_withheld_variables};
pub use summary::summary_text;
pub use terminal::{Terminal, TerminalOptions};
pub use wire::*;
pub use wire_run::*;
pub use wording::Wording;

pub use crate::model::ControlState;
