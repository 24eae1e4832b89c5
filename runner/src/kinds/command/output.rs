//! Reads a command's output, in which TAP checks are cases. Only the exit status gives the verdict.

use crate::kinds::reader::LineReader;
use crate::kinds::tap::TapReader;
use crate::kinds::tap_checks::{TapChecks, TapStream};
use crate::kinds::unfinished::UnfinishedTest;
use crate::model::{CaseOutcome, Exit, Verdict};

#[derive(Default)]
pub struct CommandReader {
    tap: TapReader,
    checks: TapChecks,
}

impl LineReader for CommandReader {
    fn read(&mut self, line: &[u8]) {
        // `go test` prints such a line for each package.
        if line.starts_with(b"ok  \t") {
            return;
        }
        self.checks.read(line, self.tap.read_line(line), TapStream::Output);
    }

    fn take_cases(&mut self) -> Vec<CaseOutcome> {
        self.checks.take()
    }

    fn conclude(self: Box<Self>, exit: Exit) -> Result<Verdict, UnfinishedTest> {
        Ok(if exit.is_success() { Verdict::PASS } else { Verdict::failure(exit) })
    }
}
