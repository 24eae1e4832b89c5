//! A worker: one long-lived process a slot, which runs one test at a time and pays for its layers once.
//!
//! It is two processes. The keeper only waits, and ends what is left if a test kills the other. That other has a
//! main thread, which supervises; a launcher thread, the only one that is confined; and the observer's thread.

mod capture;
mod fork_server;
mod forking;
mod job;
mod launch;
pub mod protocol;
pub mod sandbox;
mod sandbox_image;
mod steps;
mod supervise;
mod traces;

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;

use rustix::process::{Pid, Signal, WaitOptions};

use self::job::JobRunner;
use self::protocol::{Greeting, Hello, Profile, Request};
use crate::base::error::exit;
use crate::confine::each_layer;
use crate::model::Refusal;
use crate::sys::inheritance::{block_signals_in_thread, fork, shed_inheritance};
use crate::sys::process::{self, Descendants};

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
    shed_inheritance();
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    let hello: Hello = protocol::receive(&socket)?;
    let receive = || hello.confinement.takes_input.then(|| protocol::receive_descriptor(&socket)).transpose();
    let (input, terminal) = (receive()?, receive()?.filter(IsTerminal::is_terminal));
    let refuse = |refusal: Refusal| protocol::send(&socket, &Greeting::Err(refusal));

    let layers = || each_layer(hello.confinement.enforcement.layers);
    if let Err(refusal) = layers().try_for_each(|layer| layer.before_fork(&hello.confinement)) {
        return refuse(refusal);
    }
    let orphans = Descendants::adopt_all();
    if let Some(worker) = fork()? {
        drop((socket, input, terminal));
        return keep(worker, orphans, &hello.note_for_keeper());
    }
    if !hello.confinement.takes_input {
        rustix::process::setsid()?;
    }
    if let Err(refusal) =
        layers().try_for_each(|layer| layer.in_worker(&hello.confinement, &hello.folder, hello.serial))
    {
        return refuse(refusal);
    }
    let mut runner = match JobRunner::open(&socket, &hello, input, terminal)? {
        Ok(runner) => runner,
        Err(refusal) => return refuse(refusal),
    };
    protocol::send(&socket, &Greeting::Ok(()))?;

    let (mut profile, mut variables) = (Profile::default(), Arc::default());
    loop {
        match protocol::receive(&socket)? {
            Request::Profile(next) => {
                if next.home != profile.home {
                    runner.discard_unused_sandbox();
                }
                profile = *next;
            }
            Request::Variables(next) => variables = next,
            Request::Run(mut job) => {
                job.invocation.env = Arc::clone(&variables);
                protocol::send(&socket, &runner.run(&profile, &job))?;
            }
            // The job that it was meant for has ended.
            Request::Stop | Request::Kill | Request::Pause | Request::Resume => {}
        }
    }
}

fn keep(worker: i32, mut orphans: Descendants, note: &Path) -> io::Result<()> {
    block_signals_in_thread();
    while rustix::process::waitpid(Pid::from_raw(worker), WaitOptions::UNTRACED)?
        .is_some_and(|(_, it)| it.stopped())
    {
        process::send(worker, Signal::CONT);
    }
    orphans.take_over_from(worker, note);
    process::kill_all(&mut orphans);
    Ok(())
}

fn is_hang_up(cause: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(cause.kind(), UnexpectedEof | BrokenPipe | ConnectionReset)
}
