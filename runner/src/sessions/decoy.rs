//! An imitation of a live herdr session, with which a control shows that the `session` guard fires.
//!
//! The runner starts a [`Decoy`], and the control's job calls [`disturb`] on it. A thread plays the server, so herdr
//! need not be installed.

use std::io::{self, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use serde_json::{Value, json};

use super::{Address, DEFAULT, herdr};
use crate::sys::wait::{self, Deadline};

/// Serves as much of herdr's protocol as the probe uses, until it is dropped.
pub struct Decoy {
    socket: PathBuf,
    gained_panes: Arc<AtomicUsize>,
    /// Shutting this down ends the thread, even if the socket file is gone.
    lifeline: UnixStream,
    thread: Option<JoinHandle<io::Result<()>>>,
}

impl Decoy {
    /// Listens where herdr's default session would, under this home.
    pub fn start(home: &Path) -> io::Result<Self> {
        let socket = herdr::LAYOUT.socket(&Address::new(&home.join(".config"), DEFAULT));
        std::fs::create_dir_all(socket.parent().unwrap_or(home))?;
        let listener = UnixListener::bind(&socket)?;
        listener.set_nonblocking(true)?;
        let (lifeline, far_end) = UnixStream::pair()?;
        let gained_panes = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&gained_panes);
        let thread = std::thread::Builder::new().spawn(move || serve(&listener, &far_end, &counter))?;
        Ok(Self { socket, gained_panes, lifeline, thread: Some(thread) })
    }

    pub fn socket(&self) -> &Path {
        &self.socket
    }

    /// Whether a request to make a pane has got through.
    pub fn was_changed(&self) -> bool {
        self.gained_panes.load(Ordering::SeqCst) > 0
    }
}

impl Drop for Decoy {
    fn drop(&mut self) {
        let _ = self.lifeline.shutdown(std::net::Shutdown::Both);
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
        let _ = std::fs::remove_file(&self.socket);
    }
}

/// Commits the control's violation: asks a decoy for a new pane, and waits for the answer.
pub fn disturb(socket: &Path) -> io::Result<()> {
    // This does not check that the socket exists. Where a layer hides it, the attempt is what must be noticed.
    let stream = UnixStream::connect(socket)?;
    stream.set_nonblocking(true)?;
    herdr::call_on(stream, herdr::CREATE, json!({}), Deadline::after(Duration::from_secs(30)))?;
    Ok(())
}

/// Answers one request for each connection, until the lifeline closes. A silent client holds up no other.
fn serve(listener: &UnixListener, lifeline: &UnixStream, gained_panes: &AtomicUsize) -> io::Result<()> {
    // Each client is kept with the part of its request that has arrived.
    let mut clients: Vec<(UnixStream, Vec<u8>)> = Vec::new();
    loop {
        let mut watched = vec![PollFd::new(lifeline, PollFlags::IN), PollFd::new(listener, PollFlags::IN)];
        watched.extend(clients.iter().map(|(stream, _)| PollFd::new(stream, PollFlags::IN)));
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut watched, None))?;
        let lifeline_has_closed = !watched[0].revents().is_empty();
        if lifeline_has_closed {
            return Ok(());
        }
        while let Ok((stream, _)) = listener.accept() {
            stream.set_nonblocking(true)?;
            clients.push((stream, Vec::new()));
        }
        clients.retain_mut(|(stream, request)| {
            let is_open = wait::drain(stream, request).unwrap_or(false);
            let is_complete = request.contains(&b'\n');
            if is_complete {
                let _ = stream.write_all(format!("{}\n", answer(request, gained_panes)).as_bytes());
            }
            is_open && !is_complete
        });
    }
}

fn answer(request: &[u8], gained_panes: &AtomicUsize) -> Value {
    let request: Value = serde_json::from_slice(request).unwrap_or_default();
    match request["method"].as_str() {
        Some(herdr::SNAPSHOT) => {
            let panes: Vec<Value> = (1..=1 + gained_panes.load(Ordering::SeqCst)).map(pane).collect();
            json!({ "id": request["id"], "result": { "snapshot": { "panes": panes } } })
        }
        Some(herdr::CREATE) => {
            let created = pane(2 + gained_panes.fetch_add(1, Ordering::SeqCst));
            json!({ "id": request["id"], "result": { "root_pane": created } })
        }
        _ => json!({ "id": request["id"], "error": { "message": "this is tripline's decoy, not herdr" } }),
    }
}

/// The only pane of workspace `n`, as herdr describes it. The decoy starts with workspace 1.
fn pane(n: usize) -> Value {
    json!({ "tab_id": format!("w{n}:t1"), "pane_id": format!("w{n}:p1"), "terminal_id": format!("term_{n}") })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::SessionEvent;
    use crate::sessions::SessionSnapshot;

    #[test]
    fn the_real_probe_sees_a_disturbance_and_nothing_else() {
        let home = tempfile::tempdir().unwrap();
        let decoy = Decoy::start(home.path()).unwrap();
        let _silent_client = UnixStream::connect(decoy.socket()).unwrap();
        let before = SessionSnapshot::take_at("herdr", decoy.socket());
        let state = || {
            before
                .compare(&SessionSnapshot::take_at("herdr", decoy.socket()))
                .remove(0)
                .sessions
                .remove(0)
                .event
        };
        assert_eq!((state(), decoy.was_changed()), (SessionEvent::Same { panes: Some(1) }, false));

        disturb(decoy.socket()).unwrap();
        let gained = SessionEvent::Panes { lost: Vec::new(), gained: vec!["w2:p1 (w2:t1 term_2)".into()] };
        assert_eq!((state(), decoy.was_changed()), (gained, true));
    }

    #[test]
    fn it_stops_even_if_its_socket_was_removed() {
        let home = tempfile::tempdir().unwrap();
        let decoy = Decoy::start(home.path()).unwrap();
        let moved = home.path().join("moved");
        std::fs::rename(decoy.socket(), &moved).unwrap();
        disturb(&moved).unwrap();
        drop(decoy);
        assert!(disturb(&moved).is_err());
    }
}
