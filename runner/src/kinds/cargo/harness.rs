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

    pub fn of_dialect(dialect: &str) -> Self {
        dialect.parse().expect("every dialect of a Cargo test comes from `format`")
    }

    pub fn reader(self) -> Box<dyn LineReader> {
        match self {
            Self::Rustdoc => Box::new(RustdocReader::default()),
            _ => Box::new(LibtestReader::new(self)),
        }
    }
}
