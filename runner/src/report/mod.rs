//! What a run says: lines as it goes, and the report at its end.
//!
//! Names, reasons and output come from tests. They reach every format through `text`, which keeps them text.

mod digest;

pub mod github;
mod html;
mod junit;
mod layout;
mod merge;
mod outputs;
mod progress;
pub mod protection;
mod read;
#[cfg(test)]
mod samples;
mod skips;
mod summary;
mod terminal;
mod wire;
pub mod wording;

pub use layout::render_findings;
pub use merge::{Part, merge};
pub use outputs::Outputs;
pub use read::read;
pub use skips::forbidden_skips;
pub use summary::summary_text;
pub use terminal::{Terminal, TerminalOptions};
pub use wire::*;
pub use wording::Wording;

pub use crate::model::ControlState;
