//! The values that every part shares: ids, tests, verdicts, violations and notes.
//!
//! Nothing here does I/O. What tripline finds stays a typed value, which code can decide on, until `report/wording`
//! turns it into a sentence. So to learn what a variant means to the user, look for its name there.
//!
//! A test goes through three types. A [`TestCase`] says what to run. A [`Verdict`] is what the test says of itself. A
//! [`TestOutcome`] adds what the guards found: each [`Violation`] fails the test, and a [`TestNote`] fails nothing.

mod before_output;
mod caching;
mod cases;
mod coverage;
mod details;
mod expression;
mod forking;
mod hint;
mod hosts;
mod ids;
mod names;
mod note;
mod outcome;
mod reason;
mod refusal;
mod session;
mod shared_start;
pub mod template;
mod test_case;
pub mod variables;
mod violation;

pub use self::before_output::*;
pub use self::caching::*;
pub use self::cases::*;
pub use self::coverage::*;
pub use self::details::*;
pub use self::expression::*;
pub use self::forking::*;
pub use self::hint::*;
pub use self::hosts::*;
pub use self::ids::*;
pub use self::names::*;
pub use self::note::*;
pub use self::outcome::*;
pub use self::reason::*;
pub use self::refusal::*;
pub use self::session::*;
pub use self::shared_start::*;
pub use self::test_case::*;
pub use self::violation::*;
