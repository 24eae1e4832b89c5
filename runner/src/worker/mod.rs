//! A worker: a long-lived process that runs one job at a time, and sets its layers up only once.
//!
//! The runner, which is the main tripline process, starts this program again as `tripline __worker`, with a socket for
//! standard input. The worker sets up the layers that the runner asks for, and then serves jobs until that socket
//! closes. It is two processes:
//!
//! ```text
//! runner -- keeper -- worker -+- main thread:     sandboxes, output, deadlines and reaping
//!                             +- launcher thread: carries Landlock and the seccomp filter, and starts each process
//!                             +- observer thread: answers the calls that the filter stops
//! ```
//!
//! The keeper only waits. If a test kills the worker, the keeper ends the processes that are left.
//!
//! A worker reports what happened, and the engine decides what that means for the test. To follow a job, read:
//!
//! | File | Job |
//! |---|---|
//! | `protocol.rs` | The messages between the runner and a worker |
//! | `forking.rs` | Finds the job a process: the last job's, a fork of a server (`fork_server.rs`), or a new one |
//! | `job.rs` | Makes the sandbox (`sandbox.rs`), gathers `result_files.rs`, `artifacts.rs` and evidence, cleans up |
//! | `steps.rs` | Runs the labs, `setup`, the test and `teardown`, and finds leaks |
//! | `test_process.rs` | Runs a test in a process that may go on, if all is as in `clean_state.rs` |
//! | `supervise.rs` | Waits for one step's process, reads its output (`capture.rs`) and keeps its deadline |
//! | `launch.rs` | Finds a program, and starts it on the launcher thread |
//!
//! The worker's standard error is the runner's, and its log goes there. Captured output has pipes of its own.

mod artifacts;
mod capture;
mod channel;
mod clean_state;
mod file_stamps;
mod fork_server;
mod forking;
mod git_settings;
mod inherited_settings;
mod job;
mod launch;
mod progress;
pub mod protocol;
mod result_files;
pub mod sandbox;
mod sandbox_image;
mod served_files;
mod steps;
mod supervise;
mod test_process;

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;

use rustix::process::{Pid, Signal, WaitOptions};

use self::job::JobRunner;
use self::protocol::{Greeting, Hello, Profile, Request};
use crate::base::error::exit;
use crate::base::log;
use crate::confine::{Hiding, each_layer};
use crate::model::Refusal;
use crate::sys::inheritance::{block_signals_in_thread, fork, reset_inherited_state};
use crate::sys::process::{self, Descendants};

/// The whole life of a worker. Returns its exit code.
pub fn main() -> u8 {
    // A thread that died alone would leave tests waiting for it.
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report_panic(panic);
        std::process::abort();
    }));
    match work() {
        Err(cause) if !is_hang_up(&cause) => {
            eprintln!("error: a worker failed: {cause}");
            exit::SETUP
        }
        _ => exit::PASSED,
    }
}

fn work() -> io::Result<()> {
    reset_inherited_state();
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    let hello: Hello = protocol::receive(&socket)?;
    if let Some(filter) = &hello.log_filter {
        // The runner has started its own log with this filter, so it is valid.
        let _ = log::start_with(filter);
    }
    let _span = tracing::debug_span!("worker", id = hello.worker_id).entered();
    let confinement = &hello.confinement;
    let (input, terminal) = receive_input_and_terminal(&socket, &hello)?;

    for layer in each_layer(confinement.enforcement.layers) {
        if let Err(refusal) = layer.before_fork(confinement) {
            return refuse(&socket, refusal);
        }
    }
    let orphans = Descendants::adopt_all();
    if let Some(worker) = fork()? {
        drop((socket, input, terminal));
        return act_as_keeper(worker, orphans, &hello.note_for_keeper());
    }
    if !confinement.takes_input {
        rustix::process::setsid()?;
    }
    for layer in each_layer(confinement.enforcement.layers) {
        if let Err(refusal) = layer.in_worker(confinement, &hello.folder, hello.serial) {
            return refuse(&socket, refusal);
        }
    }
    let runner = match JobRunner::open(&socket, &hello, input, terminal)? {
        Ok(runner) => runner,
        Err(refusal) => return refuse(&socket, refusal),
    };
    tracing::debug!(
        layers = %confinement.enforcement.layers,
        network = ?confinement.enforcement.network,
        mechanism = ?confinement.enforcement.mechanism,
        "the layers are set up"
    );
    protocol::send(&socket, &Greeting::Ok(()))?;
    let hides_secrets = Hiding::of(&confinement.policy, confinement.enforcement.layers) != Hiding::Impossible;
    serve(&socket, runner, hides_secrets)
}

/// The runner's standard input and terminal, for a worker whose tests get them.
fn receive_input_and_terminal(
    socket: &UnixStream,
    hello: &Hello,
) -> io::Result<(Option<OwnedFd>, Option<OwnedFd>)> {
    if !hello.confinement.takes_input {
        return Ok((None, None));
    }
    let input = protocol::receive_descriptor(socket)?;
    // A runner without a terminal sends `/dev/null` in its place.
    let terminal = protocol::receive_descriptor(socket)?;
    Ok((Some(input), terminal.is_terminal().then_some(terminal)))
}

/// Tells the runner that the host has refused a layer.
fn refuse(socket: &UnixStream, refusal: Refusal) -> io::Result<()> {
    protocol::send(socket, &Greeting::Err(refusal))
}

/// Answers requests until the socket closes, which shows as an error.
fn serve(socket: &UnixStream, mut runner: JobRunner, hides_secrets: bool) -> io::Result<()> {
    let mut profile = Profile::default();
    let mut variables = Arc::default();
    loop {
        match protocol::receive(socket)? {
            Request::Profile(next) => {
                if next.home != profile.home {
                    runner.discard_unused_sandbox();
                }
                profile = *next;
                if !hides_secrets {
                    profile.environment.restrain_cargo();
                }
            }
            Request::Variables(next) => variables = next,
            Request::Run(mut job) => {
                let _span = tracing::debug_span!("job", id = job.id).entered();
                job.invocation.env = Arc::clone(&variables);
                protocol::send(socket, &runner.run(&profile, &job))?;
            }
            // The job that this request was meant for has ended.
            Request::Stop | Request::Kill | Request::Pause | Request::Resume => {}
        }
    }
}

/// Waits until the worker has ended, and then kills every process that it left.
fn act_as_keeper(worker: i32, mut orphans: Descendants, note: &Path) -> io::Result<()> {
    block_signals_in_thread();
    // A test may send SIGSTOP to the worker, which could then enforce no timeout.
    while let Some((_, status)) = rustix::process::waitpid(Pid::from_raw(worker), WaitOptions::UNTRACED)?
        && status.stopped()
    {
        process::send(worker, Signal::CONT);
    }
    orphans.take_over_from(worker, note);
    process::kill_all(&mut orphans);
    Ok(())
}

/// Whether the runner has closed the socket, which is how every worker is told to end.
fn is_hang_up(cause: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(cause.kind(), UnexpectedEof | BrokenPipe | ConnectionReset)
}
