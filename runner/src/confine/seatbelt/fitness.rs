//! The half of the self-check that each worker makes under its own profile: what a correct test does must work.

use std::io;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::pty::OpenptFlags;

use crate::model::{Layer, Obstacle, Refusal};

/// A badly ordered profile has been seen to refuse only some ports.
const PORTS: usize = 20;

pub fn check(run_directory: &Path) -> Result<(), Refusal> {
    let scratch = || tempfile::Builder::new().prefix("").tempdir_in(run_directory);
    let deeds: [(&str, &dyn Fn() -> io::Result<()>); 6] = [
        ("write in its sandbox", &|| std::fs::write(scratch()?.path().join("file"), "text")),
        ("reach a socket of its own", &|| {
            let folder = scratch()?;
            let _server = UnixListener::bind(folder.path().join("s"))?;
            UnixStream::connect(folder.path().join("s")).map(drop)
        }),
        ("reach a port of its own", &|| {
            (0..PORTS).try_for_each(|_| {
                let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
                TcpStream::connect(server.local_addr()?).map(drop)
            })
        }),
        ("signal its child", &|| {
            // It also ends with its input, should the signal be refused.
            let mut child = Command::new("/bin/cat").stdin(Stdio::piped()).spawn()?;
            let killed = child.kill();
            child.wait().and(killed)
        }),
        ("open a terminal", &|| Ok(rustix::pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).map(drop)?)),
        ("run `ps`", &|| Command::new("/bin/ps").args(["-p", "1"]).output().map(drop)),
    ];
    deeds.into_iter().try_for_each(|(deed, attempt)| match attempt() {
        Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
            Err(Obstacle::SeatbeltHinders(deed.to_owned()).to(Layer::Seatbelt))
        }
        // Any other error, such as that of a host without a loopback, is not the profile's doing.
        _ => Ok(()),
    })
}
