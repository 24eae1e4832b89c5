//! Exit codes, and the error that ends a command with one.

use std::fmt::{self, Display};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The exit codes, which are nextest's where it has one.
pub mod exit {
    pub const PASSED: u8 = 0;
    pub const USAGE: u8 = 2;
    pub const NO_TESTS: u8 = 4;
    pub const SETUP: u8 = 96;
    pub const FAILED: u8 = 100;
    pub const BUILD: u8 = 101;
    pub const TRIPPED: u8 = 120;

    pub fn on_signal(signal: i32) -> u8 {
        128 + signal as u8
    }
}

/// Why a command could not go on, and what to do about it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    pub code: u8,
    pub message: String,
    pub help: Option<String>,
}

impl Error {
    pub fn new(code: u8, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), help: None }
    }

    /// Wrong arguments, or an unknown name in them.
    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(exit::USAGE, message)
    }

    /// A bad registry, report, coverage or machine.
    pub fn setup(message: impl Into<String>) -> Self {
        Self::new(exit::SETUP, message)
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        match &self.help {
            Some(help) => write!(f, "\n help: {help}"),
            None => Ok(()),
        }
    }
}

/// Turns a lower-level failure into a set-up error that says what was being done.
pub trait Context<T> {
    fn context<S: Display>(self, doing: impl FnOnce() -> S) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn context<S: Display>(self, doing: impl FnOnce() -> S) -> Result<T> {
        self.map_err(|cause| Error::setup(format!("{}: {cause}", doing())))
    }
}
