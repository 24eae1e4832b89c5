//! The signals that the runner acts on: those that end a run, and Ctrl-Z.
//!
//! A handler only sets a flag and writes a byte to a socket. The main thread includes [`alarm`] in its `poll`, and
//! calls [`next`] to learn what came. Code outside that loop calls [`check`] between its steps.
//!
//! The handlers stay for the life of the process, since one command may do several runs.

use std::io::Read;
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};

use super::inheritance::is_ignored;
use crate::base::error::{Context, Error, ErrorClass, Result};

/// What the handlers share with the rest of the program. A signal number of 0 means that there is none.
struct SignalListener {
    /// Receives a byte for every signal, and is drained by [`next`].
    alarm: UnixStream,
    /// Receives a byte for every signal that asks for an end, and is never drained.
    lifeline: UnixStream,
    /// The last signal that asked for an end, until [`next`] takes it.
    pending_end: Arc<AtomicUsize>,
    /// Whether a Ctrl-Z has come that [`next`] has not taken.
    pending_suspend: Arc<AtomicBool>,
    /// Whether no job is running, so that Ctrl-Z can simply stop this process.
    is_idle: Arc<AtomicBool>,
    /// The first signal that [`next`] took from `pending_end`.
    first_end: AtomicUsize,
}

impl SignalListener {
    fn register() -> std::io::Result<Self> {
        let (alarm, alarm_writer) = UnixStream::pair()?;
        alarm.set_nonblocking(true)?;
        let (lifeline, lifeline_writer) = UnixStream::pair()?;
        let listener = Self {
            alarm,
            lifeline,
            pending_end: Arc::new(AtomicUsize::new(0)),
            pending_suspend: Arc::new(AtomicBool::new(false)),
            is_idle: Arc::new(AtomicBool::new(true)),
            first_end: AtomicUsize::new(0),
        };
        for signal in [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP] {
            // An ignored signal stays ignored, as `nohup` expects. SIGINT is the exception: a shell ignores it for
            // every command in the background, but whoever then sends one means it.
            if signal != SIGINT && is_ignored(signal) {
                continue;
            }
            if signal == SIGTSTP {
                signal_hook::flag::register(signal, Arc::clone(&listener.pending_suspend))?;
                signal_hook::flag::register_conditional_default(signal, Arc::clone(&listener.is_idle))?;
            } else {
                signal_hook::flag::register_usize(
                    signal,
                    Arc::clone(&listener.pending_end),
                    signal as usize,
                )?;
                signal_hook::low_level::pipe::register(signal, lifeline_writer.try_clone()?)?;
            }
            signal_hook::low_level::pipe::register(signal, alarm_writer.try_clone()?)?;
        }
        Ok(listener)
    }
}

static LISTENER: OnceLock<SignalListener> = OnceLock::new();

/// What a signal asks of the runner.
pub enum SignalNotice {
    /// End the run. `at_once` is set for a repeated signal, such as a second Ctrl-C.
    End { at_once: bool },
    /// Suspend the jobs and this process, as Ctrl-Z asks.
    Suspend,
}

/// Installs the handlers, unless that has been done.
pub fn listen() -> Result<()> {
    if LISTENER.get().is_none() {
        let listener = SignalListener::register().context(|| "cannot listen for signals")?;
        let _ = LISTENER.set(listener);
    }
    Ok(())
}

/// A socket that becomes readable when [`next`] has a notice. `None` before [`listen`].
pub fn alarm() -> Option<&'static UnixStream> {
    LISTENER.get().map(|listener| &listener.alarm)
}

/// A socket to hand to a child. It becomes readable for good when a signal asks for an end, or this process dies.
pub fn lifeline() -> Option<&'static UnixStream> {
    LISTENER.get().map(|listener| &listener.lifeline)
}

/// Says whether no job is running. Ctrl-Z stops an idle runner like any other program, and otherwise gives a notice.
pub fn set_idle(is_idle: bool) {
    let Some(listener) = LISTENER.get() else { return };
    let was_idle = listener.is_idle.swap(is_idle, SeqCst);
    // A Ctrl-Z that came while the runner was idle has had its effect already.
    if was_idle {
        listener.pending_suspend.store(false, SeqCst);
    }
}

/// Takes the next notice, if there is one. This never waits.
pub fn next() -> Option<SignalNotice> {
    let listener = LISTENER.get()?;
    let _ = (&listener.alarm).read(&mut [0; 64]);
    let signal = listener.pending_end.swap(0, SeqCst);
    if signal != 0 {
        let is_first = listener.first_end.compare_exchange(0, signal, SeqCst, SeqCst).is_ok();
        // A closing terminal sends SIGHUP twice, which is not a request to hurry.
        return Some(SignalNotice::End { at_once: !is_first && signal != SIGHUP as usize });
    }
    if listener.pending_suspend.swap(false, SeqCst) {
        return Some(SignalNotice::Suspend);
    }
    None
}

/// Replaces an error by the interruption, if there was one. Ctrl-C also ends the programs that the runner calls, such
/// as git, and their failure is then only a symptom.
pub fn blame(error: Error) -> Error {
    match interruption() {
        Some(signal) => interrupted(signal),
        None => error,
    }
}

/// Fails once a signal has asked for an end.
pub fn check() -> Result<()> {
    match interruption() {
        Some(signal) => Err(interrupted(signal)),
        None => Ok(()),
    }
}

/// Waits for a condition without a time limit, and fails if a signal asks for an end first.
pub fn wait_until(mut is_done: impl FnMut() -> bool) -> Result<()> {
    while !is_done() {
        check()?;
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

pub fn interrupted(signal: i32) -> Error {
    Error::new(ErrorClass::Interrupted { signal }, "interrupted before the tests began")
}

/// The signal that has asked for an end, whether or not [`next`] has taken it.
pub fn interruption() -> Option<i32> {
    let listener = LISTENER.get()?;
    let first = listener.first_end.load(SeqCst);
    let pending = listener.pending_end.load(SeqCst);
    let signal = if first != 0 { first } else { pending };
    if signal == 0 { None } else { Some(signal as i32) }
}
