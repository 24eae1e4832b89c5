//! What a run says: events as it goes, and the report at its end.

mod event;
mod wire;

pub use event::{Event, Reporter};
pub use wire::*;
