//! Compares the sessions that the registry declares under `[session.NAME]`.
//!
//! A declared session is any live thing with a probe: a shell command that prints its state. Probes are the project's
//! own commands. They run in the runner, outside every layer, with the caller's rights and whole environment.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal};

use crate::base::bounded::read_start;
use crate::base::host::Host;
use crate::base::text::shortened;
use crate::model::{ComparedSession, SessionComparison, SessionEvent};
use crate::policy::DeclaredSession;
use crate::sessions::{PROBE_LIMIT, in_parallel};
use crate::sys::group_tether::GroupTether;
use crate::sys::wait::Deadline;

const LONGEST_OUTPUT: u64 = 16 << 20;

/// What a probe printed, or why it failed.
type ProbeOutput = Result<Vec<u8>, String>;

/// What each session's probe printed at one moment, in the order of the sessions.
#[derive(Clone)]
pub struct ProbeOutputs(Vec<ProbeOutput>);

impl ProbeOutputs {
    pub fn take(host: &Host, sessions: &[DeclaredSession]) -> Self {
        Self(in_parallel(sessions, |session| probe(host, session).map_err(|cause| cause.to_string())))
    }

    pub fn compare(&self, after: &Self, sessions: &[DeclaredSession]) -> Vec<SessionComparison> {
        let mut comparisons = Vec::new();
        for (session, outputs) in sessions.iter().zip(self.0.iter().zip(&after.0)) {
            let event = match outputs {
                (Err(cause), _) | (_, Err(cause)) => SessionEvent::Unreadable(cause.clone()),
                (Ok(old), Ok(new)) if old == new => SessionEvent::SameOutput,
                (Ok(old), Ok(new)) => difference(old, new),
            };
            let sockets = session.present_sockets().map(Into::into).collect();
            let compared = ComparedSession { label: "the probe's output".to_owned(), sockets, event };
            comparisons.push(SessionComparison { tool: session.name.clone(), sessions: vec![compared] });
        }
        comparisons
    }
}

/// Counts the lines that were lost and gained. The lines themselves may hold secrets, so they are not reported.
fn difference(old: &[u8], new: &[u8]) -> SessionEvent {
    let mut balance: HashMap<&[u8], isize> = HashMap::new();
    for line in old.split_inclusive(|byte| *byte == b'\n') {
        *balance.entry(line).or_default() -= 1;
    }
    for line in new.split_inclusive(|byte| *byte == b'\n') {
        *balance.entry(line).or_default() += 1;
    }
    let mut lost = 0;
    let mut gained = 0;
    for count in balance.into_values() {
        if count < 0 {
            lost += count.unsigned_abs();
        } else {
            gained += count.unsigned_abs();
        }
    }
    SessionEvent::OtherOutput { lost, gained }
}

fn probe(host: &Host, session: &DeclaredSession) -> io::Result<Vec<u8>> {
    // The output goes to files, because a daemon that the probe starts would hold a pipe open.
    let output = tempfile::tempfile()?;
    let errors = tempfile::tempfile()?;
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", &session.probe])
        .env_clear()
        .envs(&host.env)
        .current_dir(&session.directory)
        .process_group(0);
    let tether = GroupTether::new()?;
    let mut shell =
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(errors.try_clone()?).spawn()?;
    tether.hold(shell.id() as i32);
    let ended = Deadline::after(PROBE_LIMIT).poll(|| {
        let status = shell.try_wait()?;
        if output.metadata()?.len().max(errors.metadata()?.len()) > LONGEST_OUTPUT {
            return Err(io::Error::other("it is longer than 16 MiB"));
        }
        Ok(status)
    });
    let status = ended.inspect_err(|_| {
        let _ = rustix::process::kill_process_group(Pid::from_child(&shell), Signal::KILL);
        let _ = shell.wait();
    })?;
    if status.success() {
        return content(output);
    }
    let errors = content(errors)?;
    let errors = String::from_utf8_lossy(&errors);
    let last_line = errors.trim().lines().last().map_or("it failed".into(), |line| shortened(line, 200));
    Err(io::Error::other(format!("{last_line} ({status})")))
}

fn content(mut file: File) -> io::Result<Vec<u8>> {
    file.rewind()?;
    read_start(file, LONGEST_OUTPUT)
}
