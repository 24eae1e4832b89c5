//! The values that every part shares: ids, tests, verdicts, violations and notes. No I/O, and no sentences.

mod ids;
mod names;
mod test_case;
pub mod variables;

pub use self::ids::*;
pub use self::names::*;
pub use self::test_case::*;
