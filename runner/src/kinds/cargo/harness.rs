//! The harnesses that run Rust tests, and the reader for each.
//!
//! A test's harness travels to the worker as the dialect of its `OutputFormat`: the variant's name, and perhaps a
//! space and the test's name.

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
    /// A target with `harness = false` that lists its tests as libtest does. It need not print anything when
    /// it runs one.
    Custom,
    /// A target with `harness = false` that listed nothing. Its `main` runs as one test.
    Whole,
    Rustdoc,
}

impl RustHarness {
    pub fn format(self) -> OutputFormat {
        OutputFormat::of_kind(SYNTAX.name, self.into())
    }

    /// The format of a run whose output is expected to name `test`.
    pub fn format_naming(self, test: &str) -> OutputFormat {
        let dialect = format!("{} {test}", <&str>::from(self));
        OutputFormat::OfKind { kind: SYNTAX.name.into(), dialect: dialect.into() }
    }

    /// Parses a dialect into the harness and, if the dialect has it, the test's name.
    pub fn of_dialect(dialect: &str) -> (Self, Option<&str>) {
        let (harness, test) = match dialect.split_once(' ') {
            Some((harness, test)) => (harness, Some(test)),
            None => (dialect, None),
        };
        (harness.parse().expect("every dialect of a Cargo test comes from this file"), test)
    }

    pub fn reader(dialect: &str) -> Box<dyn LineReader> {
        match Self::of_dialect(dialect) {
            (Self::Rustdoc, _) => Box::new(RustdocReader::default()),
            (harness, test) => Box::new(LibtestReader::new(harness, test)),
        }
    }
}
