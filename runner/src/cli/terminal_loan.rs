//! Takes the terminal back from a test or a command that was given it.

use std::fs::File;

use rustix::termios::{self, Termios};

use crate::model::{Exit, TestOutcome};
use crate::sys::process;

pub struct TerminalLoan {
    terminal: File,
    settings: Option<Termios>,
}

impl TerminalLoan {
    /// `None` unless this process is in the foreground of a terminal.
    pub fn begin() -> Option<Self> {
        let terminal = process::terminal_in_hand()?;
        Some(Self { settings: termios::tcgetattr(&terminal).ok(), terminal })
    }

    pub fn end(&self, borrower: Option<&TestOutcome>) {
        let _ = process::give_terminal(&self.terminal, rustix::process::getpgrp());
        // As a shell does after a command that had no chance to.
        if !borrower.is_some_and(|it| matches!(it.exit, Some(Exit::Code(_))))
            && let Some(settings) = &self.settings
        {
            let _ = termios::tcsetattr(&self.terminal, termios::OptionalActions::Now, settings);
        }
    }
}
