//! The runner's end of one worker.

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
use crate::worker::protocol::{self, Greeting, Hello, Job, JobOutcome, Profile, Request, Variables};

pub struct WorkerHandle {
    /// What was asked for, by which tests find a worker that fits.
    pub wanted: Rc<Confinement>,
    pub enforcement: Enforcement,
    socket: UnixStream,
    keeper: Child,
    is_greeted: bool,
    profile: Option<Rc<Profile>>,
    variables: Arc<Variables>,
    /// The fork servers whose plans it has.
    servers: Vec<usize>,
}

impl WorkerHandle {
    /// Returns at once; the worker sets itself up meanwhile.
    pub fn start(env: &Environment, wanted: Rc<Confinement>, hello: &Hello) -> io::Result<Self> {
        let (socket, far_end) = UnixStream::pair()?;
        let launcher = hello
            .confinement
            .enforcement
            .layers
            .contains(Layer::Seatbelt)
            .then(|| seatbelt::launcher(env))
            .flatten();
        let mut command = match launcher {
            Some(launcher) => seatbelt::command(launcher, &hello.confinement.policy)?,
            None => Command::new(own_program::path()),
        };
        // In a group of its own, so that the terminal's signals reach only the runner.
        command
            .arg0(own_program::NAME)
            .arg("__worker")
            .env_clear()
            .envs(env)
            .stdin(OwnedFd::from(far_end))
            .process_group(0);
        let keeper = command.spawn()?;
        drop(command);
        // A worker that has ended already shows when its greeting is read.
        let _ = Self::introduce(&socket, hello);
        Ok(Self {
            wanted,
            enforcement: hello.confinement.enforcement,
            socket,
            keeper,
            is_greeted: false,
            profile: None,
            variables: Arc::default(),
            servers: Vec::new(),
        })
    }

    fn introduce(socket: &UnixStream, hello: &Hello) -> io::Result<()> {
        protocol::send(socket, hello)?;
        if hello.confinement.takes_input {
            // A command in the background must not take the terminal, or what is typed, from the user's shell.
            let (terminal, nothing, stdin) =
                (process::terminal_in_hand(), File::open("/dev/null")?, io::stdin());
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
        if std::mem::replace(&mut self.is_greeted, true) {
            return Ok(Ok(()));
        }
        match protocol::receive(&self.socket) {
            Err(_) if self.enforcement.layers.contains(Layer::Seatbelt) => {
                Ok(Err(seatbelt::refusal(self.keeper.wait()?)))
            }
            greeting => greeting,
        }
    }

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
        match &mut job.fork {
            Some(order) if self.servers.contains(&order.server) => order.plan = None,
            order => self.servers.extend(order.as_ref().map(|order| order.server)),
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

    pub fn socket(&self) -> &UnixStream {
        &self.socket
    }

    /// Cuts the lifeline. The keeper ends once none of the worker's processes is left.
    pub fn dismiss(self) -> Child {
        let _ = self.socket.shutdown(std::net::Shutdown::Both);
        self.keeper
    }
}
