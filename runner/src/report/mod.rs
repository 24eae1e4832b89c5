//! What a run says: events as it goes, and the report at its end.
//!
//! Names, reasons and output come from tests. They reach every format through `text`, which keeps them text.

mod digest;
mod event;
pub mod github;
mod html;
mod junit;
mod layout;
mod merge;
mod outputs;
mod progress;
mod read;
#[cfg(test)]
mod samples;
mod summary;
mod terminal;
mod wire;

pub use event::{Event, Reporter};
pub use layout::render_findings;
pub use merge::{Part, merge};
pub use outputs::Outputs;
pub use read::read;
pub use summary::summary_text;
pub use terminal::{Terminal, TerminalOptions};
pub use wire::*;
