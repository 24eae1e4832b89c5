//! The signals that the runner acts on. Their handlers stay for the process's life, as a command may run twice.

use std::io::Read;
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};

use super::inheritance::is_ignored;
use crate::base::error::{Context, Error, ErrorClass, Result};

struct SignalListener {
    alarm: UnixStream,
    lifeline: UnixStream,
    /// The last signal that asked for an end, until it is read.
    ending: Arc<AtomicUsize>,
    suspending: Arc<AtomicBool>,
    /// No job is running, so Ctrl-Z needs no passing on.
    is_idle: Arc<AtomicBool>,
    first: AtomicUsize,
}

static LISTENER: OnceLock<SignalListener> = OnceLock::new();

pub enum SignalNotice {
    /// With whether it is to be at once, as after a second Ctrl-C.
    End {
        at_once: bool,
    },
    Suspend,
}

pub fn listen() -> Result<()> {
    let register = || -> std::io::Result<SignalListener> {
        let (alarm, bell) = UnixStream::pair()?;
        alarm.set_nonblocking(true)?;
        let (lifeline, cutter) = UnixStream::pair()?;
        let (ending, suspending, is_idle) = (Arc::default(), Arc::default(), Arc::new(true.into()));
        let listener = SignalListener { alarm, lifeline, ending, suspending, is_idle, first: 0.into() };
        // A shell ignores SIGINT for a command in the background, but whoever then sends one means it.
        for signal in [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP]
            .into_iter()
            .filter(|it| *it == SIGINT || !is_ignored(*it))
        {
            if signal == SIGTSTP {
                signal_hook::flag::register(signal, Arc::clone(&listener.suspending))?;
                signal_hook::flag::register_conditional_default(signal, Arc::clone(&listener.is_idle))?;
            } else {
                signal_hook::flag::register_usize(signal, Arc::clone(&listener.ending), signal as usize)?;
                signal_hook::low_level::pipe::register(signal, cutter.try_clone()?)?;
            }
            signal_hook::low_level::pipe::register(signal, bell.try_clone()?)?;
        }
        Ok(listener)
    };
    if LISTENER.get().is_none() {
        let _ = LISTENER.set(register().context(|| "cannot listen for signals")?);
    }
    Ok(())
}

/// Becomes readable when there is a notice.
pub fn alarm() -> Option<&'static UnixStream> {
    LISTENER.get().map(|listener| &listener.alarm)
}

/// Becomes readable for good when a signal asks for an end, or this process has gone.
pub fn lifeline() -> Option<&'static UnixStream> {
    LISTENER.get().map(|listener| &listener.lifeline)
}

/// While jobs run, Ctrl-Z is a notice. At other times it stops this process, as it does any other.
pub fn set_idle(is_idle: bool) {
    if let Some(listener) = LISTENER.get()
        && listener.is_idle.swap(is_idle, SeqCst)
    {
        listener.suspending.store(false, SeqCst);
    }
}

pub fn next() -> Option<SignalNotice> {
    let listener = LISTENER.get()?;
    let _ = (&listener.alarm).read(&mut [0; 64]);
    match listener.ending.swap(0, SeqCst) {
        0 => listener.suspending.swap(false, SeqCst).then_some(SignalNotice::Suspend),
        signal => {
            let is_first = listener.first.compare_exchange(0, signal, SeqCst, SeqCst).is_ok();
            // A closing terminal sends SIGHUP twice, and that is no call to hurry.
            Some(SignalNotice::End { at_once: !is_first && signal != SIGHUP as usize })
        }
    }
}

/// A terminal's Ctrl-C also ends the programs that the runner asks, such as git. Their failure is then no news.
pub fn blame(error: Error) -> Error {
    interruption().map_or(error, interrupted)
}

/// An error once a signal has asked for an end.
pub fn check() -> Result<()> {
    interruption().map_or(Ok(()), |signal| Err(interrupted(signal)))
}

/// Waits for something that may never come, until a signal does.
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

/// The signal that has ended the run.
pub fn interruption() -> Option<i32> {
    let listener = LISTENER.get()?;
    [listener.first.load(SeqCst), listener.ending.load(SeqCst)]
        .into_iter()
        .find(|it| *it != 0)
        .map(|it| it as i32)
}
