//! The `session` guard where there is no observer: a folder first on PATH, with a shim for each session tool.
//!
//! A shim is a script whose interpreter is tripline. It works out where the call would go, and refuses it or runs the
//! tool. All that it needs is in its text, so it still works when a test has copied it or cleared its environment.
//!
//! Three processes use this file. The runner picks a family's shims with [`wanted`]. A worker writes them into its
//! [`ShimFolder`], and collects the refusals after each job. The shim itself is [`run`], and notes each refusal in a
//! journal beside that folder. A call that it lets through to some session leaves a mark there.

use std::cell::RefCell;
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io::{self, BufRead, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::base::clock::earliest_new_stamp;
use crate::base::error::{Context, Result, exit};
use crate::base::host::Host;
use crate::base::journal::{self, Journal};
use crate::base::paths::{AnyPath, lies_in, resolve};
use crate::confine::{Detector, is_blinded};
use crate::model::{
    CommandLine, ForbiddenCall, Guard, SESSION_TOOLS, Server, Tool, UncheckedSubject, Violation,
};
use crate::policy::Policy;
use crate::policy::environment::TestEnvironment;
use crate::sessions;
use crate::sys::socket::{is_bound, is_socket};

/// The first argument by which tripline knows that it is a shim.
pub const COMMAND: &str = "__shim";
/// What each of the tools exits with when it cannot connect.
const REFUSED: u8 = 1;
/// The longest path that is put in a `#!` line. Kernels read only the start of such a line.
const LONGEST_INTERPRETER: usize = 100;

/// A session tool on a family's PATH.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Shim {
    pub tool: String,
    /// The real program, which the shim runs if it allows the call.
    pub program: AnyPath,
}

/// One worker's shims. A worker runs one job at a time, so each refusal is the running job's.
pub struct ShimFolder {
    pub shims: Vec<Shim>,
    path: PathBuf,
    refusals: RefCell<Journal>,
}

/// All that a shim needs to know. It is the script's last line, as JSON.
#[derive(Serialize, Deserialize)]
struct ShimSettings {
    shim: Shim,
    folder: AnyPath,
    policy: Policy,
    written_at: SystemTime,
    /// The worker's mount namespace, on a system that has them.
    mounts: Option<AnyPath>,
}

/// One shim for each tool that a test with this environment would find. `root` is the registry's folder.
///
/// A script of the project that the family puts in a tool's place is a fake, and gets no shim. A compiled program there
/// may be the real tool, and gets one.
pub fn wanted(host: &Host, env: &TestEnvironment, root: &Path) -> Vec<Shim> {
    let mut shims = Vec::new();
    for tool in SESSION_TOOLS {
        let Some(program) = env.which(tool, root) else { continue };
        let is_fake = lies_in(&resolve(&program), root)
            && is_script(&program)
            && host.which(tool).as_ref() != Some(&program);
        if is_fake {
            tracing::debug!(tool, "a fake in the project gets no shim");
        } else {
            shims.push(Shim { tool: tool.to_owned(), program: program.into() });
        }
    }
    shims
}

impl ShimFolder {
    /// Writes the shims into a new folder in the run's own. `interpreter` is this program.
    pub fn create(shims: &[Shim], interpreter: &Path, policy: &Policy) -> io::Result<Self> {
        let path = tempfile::Builder::new().prefix("bin.").tempdir_in(&policy.run_directory)?.keep();
        let refusals = RefCell::new(Journal::create(&journal_file(&path))?);
        let written_at = earliest_new_stamp();
        // The shims are read-only, as later tests rely on them too.
        let read_only = || Permissions::from_mode(0o555);
        for shim in shims {
            let settings = ShimSettings {
                shim: shim.clone(),
                folder: (&*path).into(),
                policy: policy.clone(),
                written_at,
                mounts: mount_namespace(),
            };
            let file = path.join(&shim.tool);
            fs::write(&file, [first_lines(interpreter)?, serde_json::to_vec(&settings)?].concat())?;
            fs::set_permissions(file, read_only())?;
        }
        fs::set_permissions(&path, read_only())?;
        Ok(Self { shims: shims.to_vec(), path, refusals })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The tools with labs that a call has been let through to since the last time.
    pub fn take_tools_run(&self) -> Vec<Tool> {
        let mut tools = Tool::VARIANTS.to_vec();
        tools.retain(|tool| fs::remove_file(mark_file(&self.path, tool.name())).is_ok());
        tools
    }

    /// The calls that were refused since the last time, each socket once.
    pub fn take_violations(&self) -> Vec<Violation> {
        // The journal is emptied in any case, so that no refusal is held against a later job.
        let taken = self.refusals.borrow_mut().take();
        if is_blinded(Guard::Session, Detector::Shims) {
            return Vec::new();
        }
        match taken {
            Ok(refusals) => fold_refusals(refusals),
            Err(cause) => {
                vec![Violation::Unchecked { subject: UncheckedSubject::Shims, cause: cause.to_string() }]
            }
        }
    }
}

/// One violation for each pair of a tool and a server, with the first such call and the number of them.
fn fold_refusals(refusals: Vec<(CommandLine, Server)>) -> Vec<Violation> {
    let mut folded: Vec<(CommandLine, Server, u32)> = Vec::new();
    for (command, server) in refusals {
        let earlier = folded
            .iter_mut()
            .find(|(first, its_server, _)| first.name == command.name && *its_server == server);
        match earlier {
            Some((_, _, count)) => *count += 1,
            None => folded.push((command, server, 1)),
        }
    }
    let mut violations = Vec::new();
    for (by, server, count) in folded {
        violations.push(Violation::BlockedCall { by, call: ForbiddenCall::Connect(server), count });
    }
    violations
}

/// The lines that hand a shim to tripline.
///
/// A shell comes between only where `#!` cannot spell the path, since it drops some variables and adds others.
fn first_lines(interpreter: &Path) -> io::Result<Vec<u8>> {
    let path = interpreter.as_os_str().as_bytes();
    if path.len() <= LONGEST_INTERPRETER && !path.iter().any(u8::is_ascii_whitespace) {
        return Ok([b"#!", path, b" ", COMMAND.as_bytes(), b"\n"].concat());
    }
    let quoted = shlex::bytes::try_quote(path).map_err(io::Error::other)?;
    Ok([b"#!/bin/sh\nexec ", &*quoted, b" ", COMMAND.as_bytes(), b" \"$0\" \"$@\"\n"].concat())
}

fn journal_file(folder: &Path) -> PathBuf {
    folder.with_added_extension("refused")
}

fn mark_file(folder: &Path, tool: &str) -> PathBuf {
    folder.with_added_extension(tool)
}

/// The shim's process. It returns only if it has not become the tool.
pub fn run(script: &Path, words: Vec<OsString>) -> Result<u8> {
    let settings =
        ShimSettings::read(script).context(|| format!("cannot read the shim {}", script.display()))?;
    let Shim { tool, program } = &settings.shim;
    let caller = Host {
        env: std::env::vars_os().collect(),
        cwd: std::env::current_dir().unwrap_or_default(),
        ..Host::default()
    };

    let sockets = match sessions::tool_named(tool) {
        Some(known) => (known.sockets_of_call)(&caller, &sessions::lossy_strings(&words)),
        None => Vec::new(),
    };
    if let Some(server) = sockets.iter().find_map(|socket| settings.forbidden_server_at(resolve(socket))) {
        let mut command_words = vec![OsString::from(tool)];
        command_words.extend(words);
        let by = CommandLine { name: tool.clone(), words: command_words };
        journal::append(&journal_file(&settings.folder), &(by, server))
            .context(|| "cannot record a refused call")?;
        eprintln!("tripline: refused: this call would reach a live {tool} session");
        return Ok(REFUSED);
    }

    // A test of a run inside this one may not write in this run's folder.
    let callers_run = sessions::sandbox(&caller).and_then(Path::parent).map(resolve);
    if !sockets.is_empty() && callers_run == Some(resolve(&settings.policy.run_directory)) {
        // The mark only leads to a note, so the call goes ahead without it.
        let _ = fs::File::create(mark_file(&settings.folder, tool));
    }
    let mut command = Command::new(&**program);
    if let Some(search_path) = caller.var("PATH")
        && is_wrapper(program, tool)
    {
        let others = std::env::split_paths(search_path).filter(|folder| *folder != *settings.folder);
        command.env("PATH", std::env::join_paths(others).context(|| "cannot spell PATH")?);
    }
    let cause = command.arg0(tool).args(words).exec();
    eprintln!("tripline: cannot run {}: {cause}", program.display());
    Ok(exit::CANNOT_RUN)
}

impl ShimSettings {
    fn read(script: &Path) -> io::Result<Self> {
        let lines = io::BufReader::new(fs::File::open(script)?).split(b'\n');
        let last_line = lines.last().transpose()?.unwrap_or_default();
        Ok(serde_json::from_slice(&last_line)?)
    }

    /// The server outside the test that has this socket, if any.
    fn forbidden_server_at(&self, socket: PathBuf) -> Option<Server> {
        match self.policy.live_session_at(&socket) {
            // Under a test's own mounts, the path may lead to something of its own.
            Some(tool) if mount_namespace() == self.mounts || self.has_outside_server(&socket) => {
                Some(Server::LiveSession { tool: tool.to_owned(), socket: socket.into() })
            }
            None if self.has_outside_server(&socket) => Some(Server::Socket(socket.into())),
            _ => None,
        }
    }

    /// Whether a server that no test started, and that the family may not use, has this socket.
    fn has_outside_server(&self, socket: &Path) -> bool {
        !lies_in(socket, &self.policy.run_directory)
            && self.policy.grant_for_socket(socket).is_none()
            && is_socket(socket)
            && self.is_older_than_shim(socket)
            && is_bound(socket)
    }

    /// No test's server outlives its test, so a socket that is older than the shim is no test's.
    fn is_older_than_shim(&self, socket: &Path) -> bool {
        let made = socket.metadata().and_then(|metadata| metadata.modified());
        made.is_ok_and(|made| made < self.written_at)
    }
}

fn mount_namespace() -> Option<AnyPath> {
    fs::read_link("/proc/self/ns/mnt").ok().map(Into::into)
}

/// Whether the program is a script or a version manager. That looks for the tool on PATH, and must not find the shim.
fn is_wrapper(program: &Path, tool: &str) -> bool {
    let is_another_program = !resolve(program).ends_with(tool);
    is_another_program || is_script(program)
}

fn is_script(program: &Path) -> bool {
    let Ok(mut file) = fs::File::open(program) else { return false };
    let mut start = [0; 2];
    file.read_exact(&mut start).is_ok() && start == *b"#!"
}
