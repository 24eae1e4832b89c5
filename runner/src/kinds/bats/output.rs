//! The verdict of a bats run: TAP that must have a plan.

use super::keys::SYNTAX;
use crate::kinds::reader::LineReader;
use crate::kinds::tap::TapReader;
use crate::kinds::unfinished::UnfinishedTest;
use crate::model::{Exit, OutputFormat, Verdict};

pub fn format() -> OutputFormat {
    OutputFormat::of_kind(SYNTAX.name, "tap")
}

#[derive(Default)]
pub struct BatsReader(TapReader);

impl LineReader for BatsReader {
    fn read(&mut self, line: &[u8]) {
        self.0.read(line);
    }

    fn conclude(self: Box<Self>, exit: Exit) -> Result<Verdict, UnfinishedTest> {
        let tap = self.0;
        match tap.planned() {
            None if exit.is_success() => {
                Err(tap
                    .results_missing("bats printed no TAP plan, so no test is known to have run".to_owned()))
            }
            Some(0) if exit.is_success() => Ok(tap.skip("bats selected no test")),
            _ => Box::new(tap).conclude(exit),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::format;
    use crate::kinds::reader::judged;

    #[test]
    fn a_bats_test_that_did_not_run_is_no_pass() {
        assert_eq!(judged(&format(), "1..1\nok 1 a\n", 0), "pass");
        assert_eq!(judged(&format(), "1..1\nok 1 a # skip why\n", 0), "skip: why");
        assert_eq!(judged(&format(), "1..0\n", 0), "skip: bats selected no test");
        assert!(judged(&format(), "", 0).starts_with("fail"));
    }
}
