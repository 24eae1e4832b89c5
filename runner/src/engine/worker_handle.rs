//! The runner's end of one worker: its socket, its keeper process, and what the worker has been sent already.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::rc::Rc;
use std::sync::Arc;

use crate::base::host::Environment;
use crate::confine::{Confinement, Enforcement, seatbelt};
use crate::model::Layer;
use crate::sys::{own_program, process};
use crate::worker::protocol::{self, Greeting, Hello, Job, JobOutcome, Profile, Request, Streams, Variables};

pub struct WorkerHandle {
    /// The worker's id in the log.
    pub id: u32,
    /// What was asked for. Jobs find a worker that fits by this.
    pub wanted: Rc<Confinement>,
    /// What the worker was started with, which is less than `wanted` after a refusal.
    pub enforcement: Enforcement,
    socket: UnixStream,
    keeper: Child,
    has_greeted: bool,
    /// The profile that was sent last.
    profile: Option<Rc<Profile>>,
    /// The variables that were sent last.
    variables: Arc<Variables>,
    /// The fork servers whose plans have been sent.
    servers: Vec<usize>,
}

impl WorkerHandle {
    /// Returns at once; the worker sets itself up meanwhile.
    pub fn start(env: &Environment, wanted: Rc<Confinement>, hello: &Hello) -> io::Result<Self> {
        let (socket, far_end) = UnixStream::pair()?;
        let has_seatbelt = hello.confinement.enforcement.layers.contains(Layer::Seatbelt);
        let launcher = if has_seatbelt { seatbelt::launcher(env) } else { None };
        let mut command = match launcher {
            Some(launcher) => seatbelt::command(launcher, &hello.confinement.policy)?,
            None => Command::new(own_program::path()),
        };
        // The worker gets a process group of its own, so that the terminal's signals reach only the runner.
        command
            .arg0(own_program::NAME)
            .arg("__worker")
            .env_clear()
            .envs(env)
            .stdin(OwnedFd::from(far_end))
            .process_group(0);
        let keeper = command.spawn()?;
        // This closes our copy of the worker's end, so that the socket shows when the worker has gone.
        drop(command);
        // A worker that has ended already shows when its greeting is read.
        let _ = Self::introduce(&socket, hello);
        Ok(Self {
            id: hello.worker_id,
            wanted,
            enforcement: hello.confinement.enforcement,
            socket,
            keeper,
            has_greeted: false,
            profile: None,
            variables: Arc::default(),
            servers: Vec::new(),
        })
    }

    fn introduce(socket: &UnixStream, hello: &Hello) -> io::Result<()> {
        protocol::send(socket, hello)?;
        if hello.confinement.takes_input {
            // A command in the background must not take the terminal, or what is typed, from the user's shell.
            let terminal = process::foreground_terminal();
            let nothing = File::open("/dev/null")?;
            let stdin = io::stdin();
            let is_kept_from_input = terminal.is_none() && rustix::termios::tcgetpgrp(&stdin).is_ok();
            protocol::send_descriptor(
                socket,
                if is_kept_from_input { nothing.as_fd() } else { stdin.as_fd() },
            )?;
            protocol::send_descriptor(socket, terminal.as_ref().unwrap_or(&nothing).as_fd())?;
        }
        Ok(())
    }

    /// Waits until the worker has its layers, or has been refused one.
    pub fn greeting(&mut self) -> io::Result<Greeting> {
        if std::mem::replace(&mut self.has_greeted, true) {
            return Ok(Ok(()));
        }
        match protocol::receive(&self.socket) {
            Err(_) if self.enforcement.layers.contains(Layer::Seatbelt) => {
                Ok(Err(seatbelt::refusal(self.keeper.wait()?)))
            }
            greeting => greeting,
        }
    }

    /// Sends a job. What many jobs share is sent only if the worker does not have it yet.
    pub fn submit(&mut self, profile: &Rc<Profile>, mut job: Job) {
        if self.profile.as_ref() != Some(profile) {
            self.tell(&Request::Profile(Box::new(Profile::clone(profile))));
            self.profile = Some(Rc::clone(profile));
        }
        let variables = std::mem::take(&mut job.invocation.env);
        if variables != self.variables {
            self.tell(&Request::Variables(Arc::clone(&variables)));
            self.variables = variables;
        }
        // The plan of a listing counts only if its server stays, so the first test brings one too.
        if let Some(order) = &mut job.fork
            && job.streams != Streams::Listing
        {
            if self.servers.contains(&order.server) {
                order.plan = None;
            } else {
                self.servers.push(order.server);
            }
        }
        self.tell(&Request::Run(Box::new(job)));
    }

    /// A worker that has died shows when its outcome is read.
    pub fn tell(&self, request: &Request) {
        let _ = protocol::send(&self.socket, request);
    }

    pub fn outcome(&self) -> io::Result<JobOutcome> {
        protocol::receive(&self.socket)
    }

    pub fn keeper_pid(&self) -> i32 {
        self.keeper.id() as i32
    }

    pub fn socket(&self) -> &UnixStream {
        &self.socket
    }

    /// Closes the socket, which ends the worker. Returns the keeper, which exits once the worker's processes have.
    pub fn dismiss(self) -> Child {
        let _ = self.socket.shutdown(std::net::Shutdown::Both);
        self.keeper
    }
}
