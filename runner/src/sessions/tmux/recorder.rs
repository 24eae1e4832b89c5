//! Keeps the log of tmux's stand-in off the disk. tmux drops the lines that a full disk refuses, and says nothing.
//!
//! [`start`] puts a named pipe where the server will open its log, and starts tripline again as the recorder. That runs
//! [`run`], which reads the pipe and keeps the stray requests in memory. [`finish`] asks for them at a socket.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::sys::stat::Mode;
use rustix::process::Signal;

use super::server_log;
use crate::model::StrayRequest;
use crate::sessions::server::START_LIMIT;
use crate::sys::wait::Deadline;
use crate::sys::{own_program, process, socket};

/// The first argument that makes tripline a recorder.
pub const COMMAND: &str = "__record";

/// Starts to record the server with this process id, which runs in `state`. `root` holds its socket.
pub fn start(server: i32, root: &Path, state: &Path) -> io::Result<()> {
    let log = state.join(format!("tmux-server-{server}.log"));
    nix::unistd::mkfifo(&log, Mode::S_IRUSR | Mode::S_IWUSR)?;
    std::fs::hard_link(&log, pipe(state))?;
    let mut command = Command::new(own_program::path());
    command.arg0(own_program::NAME).arg(COMMAND).args([root, state]).current_dir("/").process_group(0);
    let mut recorder = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    // SIGUSR2 switches the server's log on. With `-v` instead, the log would begin with every default key binding.
    process::send(server, Signal::USR2);
    Deadline::after(START_LIMIT).poll(|| match recorder.try_wait()? {
        Some(status) => Err(io::Error::other(format!("its recorder ended ({status})"))),
        None => Ok(socket::is_bound(&recorder_socket(state)).then_some(())),
    })?;
    std::fs::remove_file(log)
}

/// The recorder's main function.
pub fn run(root: &Path, state: &Path) -> io::Result<()> {
    // This waits until the server has opened its log, so the socket shows that recording has begun.
    let log = File::open(pipe(state))?;
    let listener = UnixListener::bind(recorder_socket(state))?;
    let requests = server_log::stray_requests(BufReader::new(&log), root)?;
    let (mut asker, _) = listener.accept()?;
    asker.write_all(&[serde_json::to_vec(&requests)?, b"\n".into()].concat())?;
    // The asker may be slow to send its line, which fails if this end has closed.
    io::copy(&mut asker, &mut io::sink()).map(drop)
}

/// Ends the recorder, and returns the requests that did more than read.
pub fn finish(state: &Path) -> io::Result<Vec<StrayRequest>> {
    let deadline = Deadline::after(START_LIMIT);
    let Some(recorder) = socket::connect(&recorder_socket(state), deadline)? else {
        return Err(io::Error::other("its recorder has gone"));
    };
    let mut log = File::options().write(true).custom_flags(libc::O_NONBLOCK).open(pipe(state))?;
    let last_line = format!("\n{}\n", server_log::END_LINE);
    deadline.poll(|| match log.write_all(last_line.as_bytes()) {
        Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => Ok(None),
        written => written.map(Some),
    })?;
    Ok(serde_json::from_slice(&socket::exchange(recorder, "", deadline)?)?)
}

fn pipe(state: &Path) -> PathBuf {
    state.join("tmux-stand-in.log")
}

fn recorder_socket(state: &Path) -> PathBuf {
    state.join("tmux-log.sock")
}
