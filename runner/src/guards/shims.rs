//! The `session` guard where there is no observer: a folder first on PATH, with a shim for each session tool.
//!
//! A shim is a script whose interpreter is tripline. It works out where the call would go, and refuses it or runs the
//! tool. All that it needs is in its text, so it still works when a test has copied it or cleared its environment.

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

use crate::base::clock::earliest_new_stamp;
use crate::base::error::{Context, Result, exit};
use crate::base::host::Host;
use crate::base::journal;
use crate::base::paths::{AnyPath, lies_in, resolve};
use crate::confine::{Detector, is_blinded};
use crate::model::{CommandLine, ForbiddenCall, Guard, SESSION_TOOLS, Server, UncheckedSubject, Violation};
use crate::policy::Policy;
use crate::policy::environment::TestEnvironment;
use crate::sessions;
use crate::sys::socket::{is_bound, is_socket};

/// The first argument by which tripline knows that it is a shim.
pub const COMMAND: &str = "__shim";
/// What each of the tools exits with when it cannot connect.
const REFUSED: u8 = 1;
/// Kernels read no longer a `#!` line.
const LONGEST_INTERPRETER: usize = 100;

/// A session tool on a family's PATH.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Shim {
    pub tool: String,
    pub program: AnyPath,
}

/// One worker's shims. A worker runs one job at a time, so each refusal is the running job's.
pub struct ShimFolder {
    pub shims: Vec<Shim>,
    path: PathBuf,
}

/// The last line of a shim.
#[derive(Serialize, Deserialize)]
struct ShimSettings {
    shim: Shim,
    folder: AnyPath,
    policy: Policy,
    written_at: SystemTime,
    mounts: Option<AnyPath>,
}

/// One shim for each tool that a test with this environment would find. `root` is the registry's folder.
///
/// A program of the project that the family puts in a tool's place is a fake. It reaches no session, and gets no shim.
pub fn wanted(host: &Host, env: &TestEnvironment, root: &Path) -> Vec<Shim> {
    let mut shims = Vec::new();
    for tool in SESSION_TOOLS {
        let Some(program) = env.which(tool, root) else { continue };
        let is_fake = lies_in(&resolve(&program), root) && host.which(tool).as_ref() != Some(&program);
        if !is_fake {
            shims.push(Shim { tool: tool.to_owned(), program: program.into() });
        }
    }
    shims
}

impl ShimFolder {
    /// `interpreter` is this program.
    pub fn create(shims: &[Shim], interpreter: &Path, policy: &Policy) -> io::Result<Self> {
        let path = tempfile::Builder::new().prefix("bin.").tempdir_in(&policy.run_directory)?.keep();
        let written_at = earliest_new_stamp();
        // Read-only, as later tests rely on them too.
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
        Ok(Self { shims: shims.to_vec(), path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The calls that were refused since the last time, each socket once.
    pub fn take_violations(&self) -> Vec<Violation> {
        let refused: Vec<(CommandLine, Server)> = match journal::take(&journal_file(&self.path)) {
            _ if is_blinded(Guard::Session, Detector::Shims) => Vec::new(),
            Ok(refused) => refused,
            Err(cause) => {
                return vec![Violation::Unchecked {
                    subject: UncheckedSubject::Shims,
                    cause: cause.to_string(),
                }];
            }
        };
        let mut folded: Vec<(CommandLine, Server, u32)> = Vec::new();
        for (by, server) in refused {
            match folded.iter_mut().find(|(known, same, _)| *same == server && known.name == by.name) {
                Some((.., count)) => *count += 1,
                None => folded.push((by, server, 1)),
            }
        }
        let blocked =
            |(by, server, count)| Violation::BlockedCall { by, call: ForbiddenCall::Connect(server), count };
        folded.into_iter().map(blocked).collect()
    }
}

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

/// The shim's process. It returns only if it has not become the tool.
pub fn run(script: &Path, words: Vec<OsString>) -> Result<u8> {
    let read = || -> io::Result<ShimSettings> {
        let last = io::BufReader::new(fs::File::open(script)?).split(b'\n').last().transpose()?;
        Ok(serde_json::from_slice(&last.unwrap_or_default())?)
    };
    let settings = read().context(|| format!("cannot read the shim {}", script.display()))?;
    let Shim { tool, program } = &settings.shim;
    let caller = Host {
        env: std::env::vars_os().collect(),
        cwd: std::env::current_dir().unwrap_or_default(),
        ..Host::default()
    };

    let sockets =
        sessions::tool_named(tool).map(|tool| (tool.sockets_of_call)(&caller, &sessions::as_text(&words)));
    if let Some(server) = sockets.iter().flatten().find_map(|socket| settings.live_server(resolve(socket))) {
        let by = CommandLine { name: tool.clone(), words: [tool.into()].into_iter().chain(words).collect() };
        journal::append(&journal_file(&settings.folder), &(by, server))
            .context(|| "cannot record a refused call")?;
        eprintln!("tripline: refused: this call would reach a live {tool} session");
        return Ok(REFUSED);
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
    fn live_server(&self, socket: PathBuf) -> Option<Server> {
        let policy = &self.policy;
        // No test's server outlives its test, so one that is older than the shim is no test's.
        let is_older =
            || socket.metadata().and_then(|file| file.modified()).is_ok_and(|made| made < self.written_at);
        let is_foreign = || {
            !lies_in(&socket, &policy.run_directory)
                && policy.grant_for_socket(&socket).is_none()
                && is_socket(&socket)
                && is_older()
                && is_bound(&socket)
        };
        match policy.live_session_at(&socket) {
            // Under a test's own mounts, the path may lead to something of its own.
            Some(tool) if mount_namespace() == self.mounts || is_foreign() => {
                Some(Server::LiveSession { tool: tool.to_owned(), socket: socket.into() })
            }
            None if is_foreign() => Some(Server::Socket(socket.into())),
            _ => None,
        }
    }
}

fn mount_namespace() -> Option<AnyPath> {
    fs::read_link("/proc/self/ns/mnt").ok().map(Into::into)
}

/// A script or a version manager, which looks for the tool on PATH and must not come back to the shim.
fn is_wrapper(program: &Path, tool: &str) -> bool {
    let mut start = [0; 2];
    !resolve(program).ends_with(tool)
        || fs::File::open(program)
            .and_then(|mut file| file.read_exact(&mut start))
            .is_ok_and(|()| start == *b"#!")
}
