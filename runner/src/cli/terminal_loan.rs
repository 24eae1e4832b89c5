//! Takes the terminal back from a test or a command that was given it.

use std::fs::File;

use rustix::termios::{self, Termios};

use crate::model::{Exit, TestOutcome};
use crate::sys::process;

/// The terminal, and its settings from before it was lent.
pub struct TerminalLoan {
    terminal: File,
    settings: Option<Termios>,
}

impl TerminalLoan {
    /// Returns `None` unless this process is in the foreground of a terminal.
    pub fn begin() -> Option<Self> {
        let terminal = process::foreground_terminal()?;
        Some(Self { settings: termios::tcgetattr(&terminal).ok(), terminal })
    }

    /// Takes the terminal back. `borrower` is the outcome of the test that had it, if there is one.
    pub fn end(&self, borrower: Option<&TestOutcome>) {
        let _ = process::give_terminal(&self.terminal, rustix::process::getpgrp());
        // A command that did not exit by itself had no chance to restore the settings. A shell does the same.
        let exited_by_itself = borrower.is_some_and(|test| matches!(test.exit, Some(Exit::Code(_))));
        if !exited_by_itself && let Some(settings) = &self.settings {
            let _ = termios::tcsetattr(&self.terminal, termios::OptionalActions::Now, settings);
        }
    }
}
