//! Checks, in each worker, that its profile lets through what a correct test does.
//!
//! This is one half of seatbelt's self-check. The other half, that the profile stops violations, is a control.

use std::io;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::pty::OpenptFlags;
use tempfile::TempDir;

use crate::model::{Layer, Obstacle, Refusal};
use crate::policy::Policy;

/// How many ports are tried. A badly ordered profile has been seen to refuse only some.
const PORTS: usize = 20;

pub fn check(policy: &Policy) -> Result<(), Refusal> {
    let run_directory = &policy.run_directory;
    require("write in its sandbox", write_a_file(run_directory))?;
    require("reach a socket of its own", reach_own_socket(run_directory))?;
    require("reach a port of its own", reach_own_ports(&policy.outside_servers.ports))?;
    require("signal its child", signal_a_child())?;
    require("open a terminal", open_a_terminal())?;
    require("run `ps`", Command::new("/bin/ps").args(["-p", "1"]).output().map(drop))
}

fn require(action: &str, result: io::Result<()>) -> Result<(), Refusal> {
    match result {
        Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
            Err(Obstacle::SeatbeltHinders(action.to_owned()).to(Layer::Seatbelt))
        }
        // Any other error, such as that of a host without a loopback, is not the profile's doing.
        _ => Ok(()),
    }
}

fn scratch_folder(run_directory: &Path) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix("").tempdir_in(run_directory)
}

fn write_a_file(run_directory: &Path) -> io::Result<()> {
    let folder = scratch_folder(run_directory)?;
    std::fs::write(folder.path().join("file"), "text")
}

fn reach_own_socket(run_directory: &Path) -> io::Result<()> {
    let folder = scratch_folder(run_directory)?;
    let socket = folder.path().join("s");
    let _server = UnixListener::bind(&socket)?;
    UnixStream::connect(&socket)?;
    Ok(())
}

fn reach_own_ports(closed: &[u16]) -> io::Result<()> {
    for _ in 0..PORTS {
        let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let address = server.local_addr()?;
        // The profile closes the port of an outside server even once that has ended, as another run's soon do.
        if !closed.contains(&address.port()) {
            TcpStream::connect(address)?;
        }
    }
    Ok(())
}

fn signal_a_child() -> io::Result<()> {
    // If the signal is refused, `cat` still ends when `wait` closes its input.
    let mut child = Command::new("/bin/cat").stdin(Stdio::piped()).spawn()?;
    let killed = child.kill();
    child.wait()?;
    killed
}

fn open_a_terminal() -> io::Result<()> {
    rustix::pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    Ok(())
}
