//! The observer: a seccomp filter stops each call that could reach outside the sandbox, and this module decides on it.
//!
//! A call takes this way:
//!
//! 1. The [`filter`] stops the calls that [`calls`] lists. All others run at full speed.
//! 2. The stopped call arrives by seccomp notification ([`notify`]) on a thread of its own, or by ptrace ([`trace`]) on
//!    the worker's main thread.
//! 3. [`calls::decode`] reads the arguments from the stopped thread ([`tracee`]), and makes an [`Intent`] of them.
//! 4. [`CallJudge`] gives an [`Answer`]. Its methods lie in [`files`], [`zones`], [`sockets`], [`remote`] and
//!    [`processes`].
//! 5. The [`ledger`] keeps what the job did, and the [`recorder`] what it looked at. Both end up in its [`Evidence`].
//!
//! Each worker has one judge, behind a mutex that the worker's main thread takes to begin and end a job. The test waits
//! while the judge decides, so every system call and allocation on this way slows tests down.
//!
//! The observer reads a call's arguments and then lets the kernel carry the call out, so a second thread could change
//! them in between. That is why it guards against accidents, and not against hostile code.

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
mod zones;

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::io::Errno;

use self::calls::FilterScope;
use self::files::FileState;
use self::intent::{FileCall, Intent};
use self::ledger::Ledger;
use self::lookups::NamedPath;
use self::recorder::InputRecorder;
use self::remote::RemoteState;
use self::sockets::{Contact, OwnServers};
use self::tracee::{Tracee, Unreadable};
use crate::base::paths::AnyPath;
use crate::confine::{
    CallObserver, Confinement, ConfiningLayer, Evidence, Hiding, ObservedTest, ObserverStart, Strength,
    hiding,
};
use crate::model::{
    BlindSpot, FileChange, FileEvent, Guard, Layer, Layers, Lookup, Mechanism, Obstacle, Refusal, SideEffect,
    Uncacheable,
};
use crate::policy::ownership::FileOwnership;
use crate::policy::{Decision, Policy};

pub struct ObserverLayer;

/// The worker's handle on the observer.
struct RunningObserver {
    judge: Arc<Mutex<CallJudge>>,
    /// Whether calls arrive by ptrace.
    traces: bool,
    /// Whether another program's seccomp listener, as under WSL2, takes each `bind` and `listen`.
    misses_binds: bool,
    /// The policy, if inputs are recorded.
    policy_for_inputs: Option<Arc<Policy>>,
}

/// One system call, stopped before it has done anything.
struct StoppedCall {
    thread: i32,
    number: i64,
    /// False for a 32-bit program, whose calls have other numbers.
    is_native: bool,
    args: [u64; 6],
}

/// What becomes of a stopped call.
enum Answer {
    /// The kernel carries the call out. Another layer may still refuse it.
    Proceed,
    /// The call returns 0 without running. This is for one that would change nothing, but that another layer might
    /// refuse.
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
    ownership: FileOwnership,
    /// If the worker has a private `/tmp`, the entries of the real one that it shows.
    shown_in_private_tmp: Option<Vec<AnyPath>>,
    test: ObservedTest,
    ledger: Ledger,
    inputs: Option<InputRecorder>,
    files: FileState,
    servers: OwnServers,
    remote: RemoteState,
    /// Whether hiding secrets falls to the observer, which then stops every open.
    hides_secrets: bool,
    /// The 32-bit thread that was last noted as a blind spot. Reading its name at each call would be very slow.
    last_foreign_thread: Option<i32>,
}

impl ConfiningLayer for ObserverLayer {
    fn layer(&self) -> Layer {
        Layer::Observer
    }

    fn strength(&self, guard: Guard) -> Strength {
        match guard {
            Guard::Home | Guard::Checkout | Guard::Session | Guard::Signal | Guard::Network => {
                Strength::StopsAndNames
            }
            Guard::Secrets => Strength::StopsSilently,
            Guard::Leak | Guard::Env => Strength::None,
        }
    }

    fn rules_out(&self, change: &FileChange, decision: Decision, _: &Policy, _: Layers) -> bool {
        if is_core_dump(change) {
            return false;
        }
        match decision {
            Decision::Refused(_) => true,
            // A test that makes a file in the checkout and leaves it there already trips `checkout` for that file.
            Decision::Granted(grant) => grant.is_for_checkout() && change.event == FileEvent::Created,
        }
    }

    fn on_launcher_thread(&self, confinement: &Confinement) -> Result<Option<ObserverStart>, Refusal> {
        tracee::check_readable().map_err(|obstacle| obstacle.to(Layer::Observer))?;
        if !crate::sys::process::adopt_orphans() {
            return Err(Obstacle::NoSubreaper.to(Layer::Observer));
        }
        let scope = if confinement.record_inputs {
            FilterScope::Lookups
        } else if confinement.record_touches || hides_secrets(confinement) {
            FilterScope::Opens
        } else {
            FilterScope::Changes
        };
        let (listener, misses_binds) = match confinement.enforcement.mechanism {
            Mechanism::Notify => (Some(notify::install(scope)?), false),
            Mechanism::Ptrace => (None, trace::install(scope)?),
        };
        let confinement = confinement.clone();
        Ok(Some(Box::new(move || start(confinement, listener, misses_binds))))
    }
}

fn hides_secrets(Confinement { policy, enforcement, .. }: &Confinement) -> bool {
    Hiding::of(policy, enforcement.layers) == Hiding::ByObserver && !hiding::to_hide(policy).is_empty()
}

/// The kernel writes a core dump without any call of the test's, so the observer cannot see it.
fn is_core_dump(change: &FileChange) -> bool {
    let name = change.path.file_name().unwrap_or_default().to_string_lossy();
    name == "core" || name.strip_prefix("core.").is_some_and(|pid| pid.parse::<u32>().is_ok())
}

/// Starts the judge. Calls arrive on `listener` if there is one, and by ptrace otherwise.
fn start(
    confinement: Confinement,
    listener: Option<OwnedFd>,
    misses_binds: bool,
) -> Result<Box<dyn CallObserver>, Refusal> {
    let policy_for_inputs = confinement.record_inputs.then(|| Arc::new(confinement.policy.clone()));
    let Confinement { policy, enforcement, .. } = &confinement;
    let judge = Arc::new(Mutex::new(CallJudge {
        ownership: FileOwnership::of(policy),
        shown_in_private_tmp: if enforcement.has_private_tmp(policy) {
            policy.shown_in_tmp(enforcement.layers)
        } else {
            None
        },
        hides_secrets: hides_secrets(&confinement),
        confinement,
        remote: RemoteState::default(),
        test: ObservedTest::default(),
        ledger: Ledger::default(),
        inputs: None,
        files: FileState::default(),
        servers: OwnServers::default(),
        last_foreign_thread: None,
    }));
    let traces = listener.is_none();
    tracing::debug!(by_ptrace = traces, misses_binds, "the observer starts");
    if let Some(listener) = listener {
        let judge = Arc::clone(&judge);
        std::thread::Builder::new()
            .spawn(move || notify::serve(&listener, &judge))
            .map_err(|cause| Obstacle::NoThread.to(Layer::Observer).because(cause))?;
    }
    Ok(Box::new(RunningObserver { judge, traces, misses_binds, policy_for_inputs }))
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
        if judge.inputs.is_none() {
            judge.inputs = self.policy_for_inputs.clone().map(InputRecorder::new);
        }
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
        judge.servers = OwnServers::default();
        judge.last_foreign_thread = None;
        judge.take_evidence()
    }

    fn end_job_of_live_process(&self) -> Evidence {
        let judge = &mut *lock(&self.judge);
        judge.note_remote_findings();
        judge.servers.forget_reached();
        let next_inputs = judge.inputs.as_ref().map(InputRecorder::for_next_job);
        let evidence = judge.take_evidence();
        judge.inputs = next_inputs;
        // A gap before the next call is this process's too.
        judge.ledger.has_seen_a_call = true;
        evidence
    }

    fn take_written_in_checkout(&self) -> Vec<AnyPath> {
        lock(&self.judge).files.take_newly_written()
    }

    fn begin_last_teardown(&self) {
        if let Some(inputs) = &mut lock(&self.judge).inputs {
            inputs.begin_last_teardown();
        }
    }

    fn has_violations(&self) -> bool {
        !lock(&self.judge).ledger.evidence.findings.violations.is_empty()
    }

    fn has_blind_spots(&self) -> bool {
        !lock(&self.judge).ledger.evidence.reach.blind_spots.is_empty()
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
    /// Ends the record of the running job.
    fn take_evidence(&mut self) -> Evidence {
        if let Some(inputs) = &self.inputs
            && Hiding::of(&self.confinement.policy, self.confinement.enforcement.layers) != Hiding::Impossible
        {
            for secret in inputs.opened_secrets() {
                self.ledger.refuse_quietly(SideEffect::HiddenSecret(secret.path.clone()));
            }
        }
        let mut evidence = std::mem::take(&mut self.ledger).into_evidence();
        evidence.usage.inputs = self.inputs.take().map(|inputs| inputs.finish(&evidence));
        tracing::debug!(
            violations = evidence.findings.violations.len(),
            blind_spots = evidence.reach.blind_spots.len(),
            interrupted = evidence.symptoms.interrupted,
            "the observer has seen a job end"
        );
        evidence
    }

    /// Answers one call, and records its inputs if those are wanted.
    fn decide(&mut self, call: &StoppedCall) -> Answer {
        let tracee = Tracee(call.thread);
        if call.is_native && self.confinement.record_inputs {
            if let Some(inputs) = &mut self.inputs {
                inputs.look_up(tracee, lookups::decode(call, tracee));
            }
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
            for path in &affected {
                inputs.change(path, matches!(answer, Answer::Proceed));
            }
        }
        answer
    }

    fn answer(&mut self, tracee: Tracee, intent: Result<Intent, Unreadable>) -> Answer {
        self.ledger.may_have_changed_a_file |= may_change_a_file(&intent);
        match intent {
            Ok(Intent::File(path, call)) => self.on_file_call(tracee, &path, call),
            Ok(Intent::Rename { from, to, onto }) => self.on_rename(tracee, &from, &to, onto),
            Ok(Intent::Link { from, to }) => self.on_link(tracee, from.as_deref(), &to),
            Ok(Intent::Connect(socket, address)) => {
                self.on_contact(Contact { tracee, socket, sends: false }, &[address])
            }
            Ok(Intent::Send { socket, to, first }) => {
                let answer = self.on_contact(Contact { tracee, socket, sends: true }, &to);
                self.remote.names.note_query(tracee, first);
                answer
            }
            Ok(Intent::Bind(socket, address)) => self.on_bind(tracee, socket, &address),
            Ok(Intent::Listen(socket)) => self.on_listen(tracee, socket),
            Ok(Intent::Disturb(recipient, how)) => self.on_disturbance(tracee, recipient, how),
            Ok(Intent::TakeOtherId) if tracee.has_own_namespace("user") => Answer::Proceed,
            // The kernel would say EINVAL, where a test expects the refusal that it gets outside the namespace.
            Ok(Intent::TakeOtherId) => Answer::Fail(Errno::PERM),
            Ok(Intent::IoUring) => {
                self.ledger.refuse_quietly(SideEffect::NoIoUring);
                Answer::Fail(Errno::NOSYS)
            }
            // Landlock refuses every mount, so no blind spot can come of this one.
            Ok(Intent::Mount) if self.confinement.enforcement.layers.contains(Layer::Landlock) => {
                Answer::Proceed
            }
            // From here on, a path that looks like the test's own may lead anywhere.
            Ok(Intent::Mount | Intent::ChangeRoot) => {
                self.ledger.blind_spot(BlindSpot::OwnMounts(tracee.name()));
                Answer::Proceed
            }
            Ok(Intent::Unknown) => self.cannot_observe(BlindSpot::UnknownCall(tracee.name())),
            Ok(Intent::Harmless) | Err(Unreadable::NothingToJudge) => Answer::Proceed,
            Err(Unreadable::Foreign) if self.last_foreign_thread == Some(tracee.0) => Answer::Proceed,
            Err(Unreadable::Foreign) => {
                self.last_foreign_thread = Some(tracee.0);
                self.cannot_observe(BlindSpot::ForeignProgram(tracee.name()))
            }
            Err(Unreadable::Denied) => self.cannot_observe(BlindSpot::UnreadableMemory(tracee.name())),
        }
    }

    /// Lets a call go ahead unjudged. The blind spot keeps the report from claiming that it would have been stopped.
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

/// Whether the call may change a file, in the sandbox too. A sandbox is used again only after a job without such a
/// call.
fn may_change_a_file(intent: &Result<Intent, Unreadable>) -> bool {
    match intent {
        // Shells open the terminal as they start.
        Ok(Intent::File(path, FileCall::Open(_))) if path == "/dev/tty" => false,
        Ok(Intent::File(_, call)) => !call.only_reads(),
        Ok(Intent::Disturb(..) | Intent::Harmless) | Err(Unreadable::NothingToJudge) => false,
        _ => true,
    }
}

fn lock(judge: &Mutex<CallJudge>) -> MutexGuard<'_, CallJudge> {
    judge.lock().unwrap_or_else(PoisonError::into_inner)
}
