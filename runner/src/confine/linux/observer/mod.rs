//! The observer: a seccomp filter stops each call that could reach outside, and this module decides on it.
//!
//! It reads a call's arguments and then lets the kernel carry it out, so a second thread could change them in
//! between. That is why it guards against accidents, and not against hostile code.

mod calls;
mod copies;
mod files;
mod filter;
mod git_index;
mod host_names;
mod intent;
mod interpreter;
mod ledger;
mod listeners;
mod lookups;
mod natural_answer;
mod notify;
mod other_listener;
mod processes;
mod proxy_relay;
mod recorder;
mod redirect;
mod remote;
mod sinks;
mod sockets;
mod trace;
mod tracee;

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::io::Errno;

use self::calls::Scrutiny;
use self::files::FileMemory;
use self::intent::{FileCall, Intent};
use self::ledger::Ledger;
use self::lookups::NamedPath;
use self::recorder::InputRecorder;
use self::remote::RemoteMemory;
use self::sockets::{Contact, OwnServers};
use self::tracee::{Tracee, Unreadable};
use crate::confine::{
    CallObserver, Confinement, ConfiningLayer, Coverage, Evidence, Hiding, ObservedTest, ObserverStart,
    hiding,
};
use crate::model::{
    BlindSpot, FileChange, FileEvent, Guard, Layer, Layers, Lookup, Mechanism, Obstacle, Refusal, SideEffect,
    Uncacheable,
};
use crate::policy::protected::ProtectedFiles;
use crate::policy::{Access, Decision, Policy};

pub struct ObserverLayer;

struct RunningObserver {
    judge: Arc<Mutex<CallJudge>>,
    traces: bool,
    misses_binds: bool,
    /// The policy, if inputs are recorded.
    records_under: Option<Arc<Policy>>,
}

/// One system call, stopped before it has done anything.
struct StoppedCall {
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
    /// The call succeeds, and the caller's descriptor now stands for this socket.
    Replace {
        descriptor: i32,
        socket: OwnedFd,
        close_on_exec: bool,
    },
}

/// Decides on calls, and keeps what it learns of the running test.
struct CallJudge {
    confinement: Confinement,
    protected: ProtectedFiles,
    test: ObservedTest,
    ledger: Ledger,
    inputs: Option<InputRecorder>,
    files: FileMemory,
    servers: OwnServers,
    remote: RemoteMemory,
    hides_secrets: bool,
    /// Looking up a name at each call would slow a 32-bit program to a crawl.
    last_foreign_thread: Option<i32>,
}

impl ConfiningLayer for ObserverLayer {
    fn layer(&self) -> Layer {
        Layer::Observer
    }

    fn coverage(&self, guard: Guard) -> Coverage {
        match guard {
            Guard::Home | Guard::Checkout | Guard::Session | Guard::Signal | Guard::Network => {
                Coverage::Whole
            }
            Guard::Secrets | Guard::Leak | Guard::Env => Coverage::None,
        }
    }

    fn rules_out(&self, change: &FileChange, decision: Decision, _: &Policy, _: Layers) -> bool {
        match decision {
            _ if is_core_dump(change) => false,
            Decision::Refused(_) => true,
            // A test that makes such a file and leaves it is named for that.
            Decision::Granted(grant) => {
                grant.access == Access::WriteScratch && change.event == FileEvent::Created
            }
        }
    }

    fn on_launcher_thread(&self, confinement: &Confinement) -> Result<Option<ObserverStart>, Refusal> {
        tracee::check_readable().map_err(|obstacle| obstacle.to(Layer::Observer))?;
        if !crate::sys::process::adopt_orphans() {
            return Err(Obstacle::NoSubreaper.to(Layer::Observer));
        }
        let scrutiny = match () {
            _ if confinement.record_inputs => Scrutiny::Lookups,
            _ if confinement.record_touches || hides_secrets(confinement) => Scrutiny::Opens,
            _ => Scrutiny::Changes,
        };
        let (listener, misses_binds) = match confinement.enforcement.mechanism {
            Mechanism::Notify => (Some(notify::install(scrutiny)?), false),
            Mechanism::Ptrace => (None, trace::install(scrutiny)?),
        };
        let confinement = confinement.clone();
        Ok(Some(Box::new(move || start(confinement, listener, misses_binds))))
    }
}

fn hides_secrets(Confinement { policy, enforcement, .. }: &Confinement) -> bool {
    Hiding::of(policy, enforcement.layers) == Hiding::ByObserver && !hiding::to_hide(policy).is_empty()
}

/// The kernel writes one without any call of the test's.
fn is_core_dump(change: &FileChange) -> bool {
    let name = change.path.file_name().unwrap_or_default().to_string_lossy();
    name == "core" || name.strip_prefix("core.").is_some_and(|pid| pid.parse::<u32>().is_ok())
}

/// Calls arrive on `listener`, or else by ptrace.
fn start(
    confinement: Confinement,
    listener: Option<OwnedFd>,
    misses_binds: bool,
) -> Result<Box<dyn CallObserver>, Refusal> {
    let records_under = confinement.record_inputs.then(|| Arc::new(confinement.policy.clone()));
    let judge = Arc::new(Mutex::new(CallJudge {
        protected: ProtectedFiles::of(confinement.policy.checkout.as_ref()),
        hides_secrets: hides_secrets(&confinement),
        confinement,
        remote: RemoteMemory::default(),
        test: ObservedTest::default(),
        ledger: Ledger::default(),
        inputs: None,
        files: FileMemory::default(),
        servers: OwnServers::default(),
        last_foreign_thread: None,
    }));
    let traces = listener.is_none();
    if let Some(listener) = listener {
        let judge = Arc::clone(&judge);
        std::thread::Builder::new()
            .spawn(move || notify::serve(&listener, &judge))
            .map_err(|cause| Obstacle::NoThread.to(Layer::Observer).because(cause))?;
    }
    Ok(Box::new(RunningObserver { judge, traces, misses_binds, records_under }))
}

impl CallObserver for RunningObserver {
    fn begin(&self, mut test: ObservedTest) {
        let judge = &mut *lock(&self.judge);
        judge.ledger.progress = test.progress.take();
        judge.test = test;
        if self.misses_binds {
            judge.servers.miss_binds();
            judge.ledger.evidence.reach.missed_binds = true;
        }
        judge.inputs = self.records_under.clone().map(InputRecorder::new);
    }

    fn add_inputs(&self, paths: &mut dyn Iterator<Item = PathBuf>) {
        let Some(inputs) = &mut lock(&self.judge).inputs else { return };
        for name in paths.map(|path| path.into_os_string().into_encoded_bytes()) {
            let named = NamedPath { folder: libc::AT_FDCWD, name, how: Lookup::Read, is_run: false };
            inputs.look_up(Tracee(crate::sys::process::own_pid()), Ok(named));
        }
    }

    fn end(&self) -> Evidence {
        let judge = &mut *lock(&self.judge);
        judge.close_files();
        judge.close_remote();
        (judge.servers, judge.last_foreign_thread) = Default::default();
        if let Some(inputs) = &judge.inputs
            && Hiding::of(&judge.confinement.policy, judge.confinement.enforcement.layers)
                != Hiding::Impossible
        {
            inputs.opened_secrets().for_each(|secret| {
                judge.ledger.refuse_quietly(SideEffect::HiddenSecret(secret.path.clone()))
            });
        }
        let mut evidence = std::mem::take(&mut judge.ledger).into_evidence();
        evidence.usage.inputs = judge.inputs.take().map(|inputs| inputs.finish(&evidence));
        evidence
    }

    fn traces(&self) -> bool {
        self.traces
    }

    fn attach(&self, pid: i32) -> std::io::Result<()> {
        trace::attach(pid)
    }

    fn resume(&self, pid: i32, status: i32) {
        trace::resume(pid, status, |call| lock(&self.judge).decide(call));
    }
}

impl CallJudge {
    fn decide(&mut self, call: &StoppedCall) -> Answer {
        let tracee = Tracee(call.thread);
        if call.is_native && self.confinement.record_inputs {
            self.inputs.iter_mut().for_each(|inputs| inputs.look_up(tracee, lookups::decode(call, tracee)));
            if lookups::only_looks(call, self.hides_secrets) {
                return Answer::Proceed;
            }
        }
        let intent = if call.is_native { calls::decode(call, tracee) } else { Err(Unreadable::Foreign) };
        let affected = match (&intent, &self.inputs) {
            (Ok(intent), Some(_)) => recorder::affected_paths(intent),
            _ => Vec::new(),
        };
        let answer = self.answer(tracee, intent);
        if let Some(inputs) = &mut self.inputs {
            affected.iter().for_each(|path| inputs.change(path, matches!(answer, Answer::Proceed)));
        }
        answer
    }

    fn answer(&mut self, tracee: Tracee, intent: Result<Intent, Unreadable>) -> Answer {
        match &intent {
            // Shells open the terminal as they start.
            Ok(Intent::File(path, FileCall::Open(_))) if path == "/dev/tty" => {}
            Ok(Intent::File(_, call)) if call.only_reads() => {}
            Ok(Intent::Disturb(..) | Intent::Harmless) | Err(Unreadable::Moot) => {}
            _ => self.ledger.may_have_changed_a_file = true,
        }
        match intent {
            Ok(Intent::File(path, call)) => self.on_file_call(tracee, &path, call),
            Ok(Intent::Rename { from, to, onto }) => self.on_rename(tracee, &from, &to, onto),
            Ok(Intent::Link { from, to }) => self.on_link(tracee, from.as_deref(), &to),
            Ok(Intent::Connect(socket, address)) => {
                self.on_contact(Contact { tracee, socket, sends: false }, &[address])
            }
            Ok(Intent::Send { socket, to, first }) => {
                let answer = self.on_contact(Contact { tracee, socket, sends: true }, &to);
                self.remote.names.overhear(tracee, first);
                answer
            }
            Ok(Intent::Bind(socket, address)) => self.on_bind(tracee, socket, &address),
            Ok(Intent::Listen(socket)) => self.on_listen(tracee, socket),
            Ok(Intent::Disturb(recipient, how)) => self.on_disturbance(tracee, recipient, how),
            Ok(Intent::IoUring) => {
                self.ledger.refuse_quietly(SideEffect::NoIoUring);
                Answer::Fail(Errno::NOSYS)
            }
            // Landlock refuses it.
            Ok(Intent::Mount) if self.confinement.enforcement.layers.contains(Layer::Landlock) => {
                Answer::Proceed
            }
            // From here on, a path that looks like the test's own may lead anywhere.
            Ok(Intent::Mount | Intent::ChangeRoot) => {
                self.ledger.blind_spot(BlindSpot::OwnMounts(tracee.name()));
                Answer::Proceed
            }
            Ok(Intent::Harmless) | Err(Unreadable::Moot) => Answer::Proceed,
            Err(Unreadable::Foreign) if self.last_foreign_thread.replace(tracee.0) == Some(tracee.0) => {
                Answer::Proceed
            }
            Err(Unreadable::Foreign) => self.cannot_observe(BlindSpot::ForeignProgram(tracee.name())),
            Err(Unreadable::Denied) => self.cannot_observe(BlindSpot::UnreadableMemory(tracee.name())),
        }
    }

    fn cannot_observe(&mut self, spot: BlindSpot) -> Answer {
        self.servers.missed_a_call();
        self.ledger.blind_spot(spot);
        Answer::Proceed
    }

    fn doubt_inputs(&mut self, why: Uncacheable) {
        if let Some(inputs) = &mut self.inputs {
            inputs.doubt(why);
        }
    }

    fn check_for_daemon(&self, pid: i32) {
        if let Some(check) = &self.test.daemon_check {
            check(pid);
        }
    }
}

fn lock(judge: &Mutex<CallJudge>) -> MutexGuard<'_, CallJudge> {
    judge.lock().unwrap_or_else(PoisonError::into_inner)
}
