//! Exit codes, and the error that ends a command with one.
//!
//! An [`Error`] is a message for the user and an [`ErrorClass`], which gives the exit code. A test that fails is a
//! result, and is not an `Error`. [`Context`] wraps the errors of `std` and of other crates.

use std::fmt::{self, Display};
use std::sync::Arc;

pub type Result<T, E = Error> = std::result::Result<T, E>;

type ErrorCause = dyn std::error::Error + Send + Sync;

/// The exit codes, which are nextest's where it has one.
pub mod exit {
    pub const PASSED: u8 = 0;
    pub const USAGE: u8 = 2;
    pub const NO_TESTS: u8 = 4;
    pub const SETUP: u8 = 96;
    pub const FAILED: u8 = 100;
    pub const BUILD: u8 = 101;
    pub const TRIPPED: u8 = 120;
    /// What a shell answers for a command that it cannot start.
    pub const CANNOT_RUN: u8 = 127;

    pub fn on_signal(signal: i32) -> u8 {
        128 + signal as u8
    }
}

/// The sort of an error. Code decides by this, and never by the error's message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorClass {
    /// Wrong arguments, or an unknown name in them.
    Usage,
    NoTests,
    /// Tripline could not do its work: a bad registry or report, a failed ownership check, or an unfit machine.
    Setup,
    Failed,
    Build,
    Tripped,
    Interrupted {
        signal: i32,
    },
}

impl ErrorClass {
    pub fn code(self) -> u8 {
        match self {
            Self::Usage => exit::USAGE,
            Self::NoTests => exit::NO_TESTS,
            Self::Setup => exit::SETUP,
            Self::Failed => exit::FAILED,
            Self::Build => exit::BUILD,
            Self::Tripped => exit::TRIPPED,
            Self::Interrupted { signal } => exit::on_signal(signal),
        }
    }
}

/// Why a command could not go on, and what to do about it.
#[derive(Debug, Clone)]
pub struct Error {
    pub class: ErrorClass,
    pub help: Option<String>,
    summary: String,
    cause: Option<Arc<ErrorCause>>,
}

impl Error {
    pub fn new(class: ErrorClass, summary: impl Into<String>) -> Self {
        Self { class, help: None, summary: summary.into(), cause: None }
    }

    pub fn usage(summary: impl Into<String>) -> Self {
        Self::new(ErrorClass::Usage, summary)
    }

    pub fn setup(summary: impl Into<String>) -> Self {
        Self::new(ErrorClass::Setup, summary)
    }

    /// Adds advice on what to do, which is printed below the message.
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    pub fn with_class(mut self, class: ErrorClass) -> Self {
        self.class = class;
        self
    }

    pub fn code(&self) -> u8 {
        self.class.code()
    }

    /// What went wrong, with its cause and without the help.
    pub fn message(&self) -> String {
        match &self.cause {
            Some(cause) => format!("{}: {cause}", self.summary),
            None => self.summary.clone(),
        }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message())?;
        match &self.help {
            Some(help) => write!(f, "\n help: {help}"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause.as_deref().map(|cause| cause as _)
    }
}

/// Wraps a lower-level failure in an error of class [`ErrorClass::Setup`] that says what was being done.
pub trait Context<T> {
    fn context<S: Display>(self, doing: impl FnOnce() -> S) -> Result<T>;
}

impl<T, E: Into<Box<ErrorCause>>> Context<T> for Result<T, E> {
    fn context<S: Display>(self, doing: impl FnOnce() -> S) -> Result<T> {
        self.map_err(|cause| {
            let cause: Box<ErrorCause> = cause.into();
            Error { cause: Some(Arc::from(cause)), ..Error::setup(doing().to_string()) }
        })
    }
}
