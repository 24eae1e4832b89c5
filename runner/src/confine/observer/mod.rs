//! The observer: a seccomp filter stops each call that could reach outside, and this module decides on it.
//!
//! It reads a call's arguments and then lets the kernel carry it out, so a second thread could change them in
//! between. That is why it guards against accidents, and not against hostile code.

mod attempt;
mod calls;
mod copies;
mod files;
mod filter;
mod ledger;
mod listeners;
mod notify;
mod signals;
mod sockets;
mod trace;
mod tracee;

use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::io::Errno;

use self::attempt::{Attempt, Change};
use self::ledger::Ledger;
use self::tracee::{Tracee, Unreadable};
use super::{Confinement, Evidence, Feature, Refusal, Subject};
use crate::model::{Layer, Mechanism};
use crate::policy::protected::Protected;

/// An installed filter, with the descriptor that its calls arrive on, unless they arrive by ptrace.
pub struct Filter(Option<OwnedFd>);

pub struct Observer {
    judge: Arc<Mutex<Judge>>,
    traces: bool,
}

/// One system call, stopped before it has done anything.
struct Call {
    thread: i32,
    number: i64,
    /// False for a 32-bit program, whose calls have other numbers.
    is_native: bool,
    args: [u64; 6],
}

enum Answer {
    Proceed,
    /// The call would change nothing, but another layer might refuse it.
    Succeed,
    Fail(Errno),
    /// The call gets this file in place of the one that it asked for.
    Substitute {
        file: OwnedFd,
        close_on_exec: bool,
    },
}

/// Decides on calls, and keeps what it learns of the running test.
struct Judge {
    confinement: Confinement,
    /// Read when a test first writes in the checkout.
    protected: Option<Protected>,
    subject: Subject,
    ledger: Ledger,
    files: files::Memory,
    sockets: sockets::Memory,
}

/// Filters the calling thread, and all that it starts. That thread must make no observed call until
/// [`Observer::start`] has returned.
pub fn filter_thread(confinement: &Confinement) -> Result<Filter, Refusal> {
    let refuse = |reason| Refusal::of(Layer::Observer, reason);
    tracee::check_readable().map_err(refuse)?;
    match confinement.mechanism {
        Mechanism::Notify => {
            notify::install(confinement.record_touches).map(|it| Filter(Some(it))).map_err(refuse)
        }
        Mechanism::Ptrace => trace::install(confinement.record_touches)
            .map(|()| Filter(None))
            .map_err(|reason| Refusal { feature: Feature::Ptrace, reason }),
    }
}

/// A harmless observed call. Made on the filtered thread, it shows whether the calls before it all arrived.
pub fn roll_call() {
    let _ = rustix::fs::unlinkat(rustix::fs::CWD, c"", rustix::fs::AtFlags::empty());
}

impl Observer {
    pub fn start(confinement: &Confinement, Filter(listener): Filter) -> Result<Self, Refusal> {
        let judge = Arc::new(Mutex::new(Judge {
            confinement: confinement.clone(),
            protected: None,
            subject: Subject::default(),
            ledger: Ledger::default(),
            files: files::Memory::default(),
            sockets: sockets::Memory::default(),
        }));
        let traces = listener.is_none();
        if let Some(listener) = listener {
            let judge = Arc::clone(&judge);
            std::thread::Builder::new()
                .spawn(move || notify::serve(&listener, &judge))
                .map_err(|cause| Refusal::of(Layer::Observer, format!("cannot start its thread: {cause}")))?;
        }
        Ok(Self { judge, traces })
    }

    pub fn begin(&self, subject: Subject) {
        lock(&self.judge).subject = subject;
    }

    /// Call it when none of the test's processes is left.
    pub fn end(&self) -> Evidence {
        let judge = &mut *lock(&self.judge);
        judge.close_files();
        judge.sockets = sockets::Memory::default();
        std::mem::take(&mut judge.ledger).into_evidence()
    }

    /// Whether each new process must wait until [`Self::attach`] has been called on it.
    pub fn traces(&self) -> bool {
        self.traces
    }

    pub fn attach(&self, pid: i32) -> std::io::Result<()> {
        trace::attach(pid)
    }

    /// Deals with a traced thread that has stopped with this status. Call it on the thread that attached.
    pub fn resume(&self, pid: i32, status: i32) {
        trace::resume(pid, status, |call| lock(&self.judge).decide(call));
    }
}

impl Judge {
    fn decide(&mut self, call: &Call) -> Answer {
        let tracee = Tracee(call.thread);
        let attempt = if call.is_native { calls::decode(call, tracee) } else { Err(Unreadable::Foreign) };
        match &attempt {
            // Shells open the terminal as they start.
            Ok(Attempt::File(path, Change::Open(_))) if path == "/dev/tty" => {}
            Ok(Attempt::Signal(..) | Attempt::Harmless) | Err(Unreadable::Moot) => {}
            _ => self.ledger.may_have_changed_a_file(),
        }
        match attempt {
            Ok(Attempt::File(path, change)) => self.on_change(tracee, &path, change),
            Ok(Attempt::Rename { from, to, onto }) => self.on_rename(tracee, &from, &to, onto),
            Ok(Attempt::Link { from, to }) => self.on_link(tracee, from.as_deref(), &to),
            Ok(Attempt::Connect(socket, addresses)) => self.on_connect(tracee, socket, &addresses),
            Ok(Attempt::Bind(socket, address)) => self.on_bind(tracee, socket, &address),
            Ok(Attempt::Listen(socket)) => self.on_listen(tracee, socket),
            Ok(Attempt::Signal(target, signal)) => self.on_signal(tracee, target, signal),
            Ok(Attempt::IoUring) => {
                self.ledger.refuse("io_uring, whose calls it cannot see".to_owned());
                Answer::Fail(Errno::NOSYS)
            }
            Ok(Attempt::Harmless) | Err(Unreadable::Moot) => Answer::Proceed,
            Err(Unreadable::Foreign) => self.cannot_observe(tracee, "is not a 64-bit program"),
            Err(Unreadable::Denied) => self.cannot_observe(tracee, "forbids reading its memory"),
        }
    }

    fn cannot_observe(&mut self, tracee: Tracee, why: &str) -> Answer {
        self.sockets.missed_a_call();
        self.ledger.unobserved(format!("`{}` {why}", tracee.name()));
        Answer::Proceed
    }
}

fn lock(judge: &Mutex<Judge>) -> MutexGuard<'_, Judge> {
    judge.lock().unwrap_or_else(PoisonError::into_inner)
}
