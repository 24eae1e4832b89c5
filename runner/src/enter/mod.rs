//! `tripline enter`: guards tests that are started by hand, by an editor or by an agent.
//!
//! To run a typed command, `arguments` splits it into options and values, `choice` finds the families of its tests,
//! `combined` makes one family of several, and `outputs` finds the files that it must be able to hand back.
//!
//! To send commands there, `install` puts the `lines` into the project's files, each as a marked `block`. The lines for
//! Python only load `tripline_enter.py`, and those for a shell only ask `restart`, so that a new release needs no new
//! lines.

mod arguments;
mod block;
mod choice;
mod combined;
pub mod install;
mod lines;
mod outputs;
mod restart;

pub use self::choice::Entry;
pub use self::combined::{combine, share_before_outputs};
pub use self::lines::PYTHON_LOADER;
pub use self::outputs::CommandOutputs;
pub use self::restart::restarting_line;
