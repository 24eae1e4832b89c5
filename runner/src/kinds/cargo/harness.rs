//! The programs that run Rust tests.

use strum::{EnumString, IntoStaticStr};

use super::keys::SYNTAX;
use super::libtest::LibtestReader;
use super::rustdoc::RustdocReader;
use crate::kinds::reader::LineReader;
use crate::model::OutputFormat;

#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumString, IntoStaticStr)]
pub enum RustHarness {
    /// libtest itself, which always says how many tests it runs.
    Standard,
    /// One that lists as libtest does, and need not print anything when it runs a test.
    Custom,
    /// A `main` that listed nothing, run as one test.
    Whole,
    Rustdoc,
}

impl RustHarness {
    pub fn format(self) -> OutputFormat {
        OutputFormat::of_kind(SYNTAX.name, self.into())
    }

    /// For a run whose output names its test.
    pub fn format_naming(self, test: &str) -> OutputFormat {
        let dialect = format!("{} {test}", <&str>::from(self));
        OutputFormat::OfKind { kind: SYNTAX.name.into(), dialect: dialect.into() }
    }

    /// With the test's name, if the dialect has it.
    pub fn of_dialect(dialect: &str) -> (Self, Option<&str>) {
        let (harness, test) = dialect.split_once(' ').map_or((dialect, None), |(it, test)| (it, Some(test)));
        (harness.parse().expect("every dialect of a Cargo test comes from this file"), test)
    }

    pub fn reader(dialect: &str) -> Box<dyn LineReader> {
        match Self::of_dialect(dialect) {
            (Self::Rustdoc, _) => Box::new(RustdocReader::default()),
            (harness, test) => Box::new(LibtestReader::new(harness, test)),
        }
    }
}
