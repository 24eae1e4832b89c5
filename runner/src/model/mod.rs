//! The values that every part shares: ids, tests, verdicts, violations and notes. No I/O, and no sentences.

mod before_output;
mod caching;
mod cases;
mod forking;
mod hosts;
mod ids;
mod names;
mod note;
mod outcome;
mod reason;
mod refusal;
mod session;
pub mod template;
mod test_case;
pub mod variables;
mod violation;

pub use self::before_output::*;
pub use self::caching::*;
pub use self::cases::*;
pub use self::forking::*;
pub use self::hosts::*;
pub use self::ids::*;
pub use self::names::*;
pub use self::note::*;
pub use self::outcome::*;
pub use self::reason::*;
pub use self::refusal::*;
pub use self::session::*;
pub use self::test_case::*;
pub use self::violation::*;
