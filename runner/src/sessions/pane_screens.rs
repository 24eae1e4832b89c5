//! Reads the last lines of a lab's panes, for the report of a test that fails. Nothing here can fail a test.

use std::io;

use super::driver::driver;
use super::{Address, in_parallel};
use crate::base::host::Host;
use crate::model::{PaneScreen, Tool};
use crate::sys::socket;
use crate::sys::wait::Deadline;

const MOST_PANES: usize = 32;
const MOST_LINES: usize = 40;
const MOST_BYTES: usize = 8 << 10;
/// More rows are asked for than are shown, since some are blank and some are parts of one wrapped line.
const ROWS_READ: usize = 200;

/// One screen for each pane. A lab that has stopped has none, and one that cannot be read has one that says why.
pub fn read_lab(host: &Host, tool: Tool, address: &Address, deadline: Deadline) -> Vec<PaneScreen> {
    let screen = |pane: Option<&String>, text: io::Result<String>| PaneScreen {
        tool,
        lab: address.name.clone(),
        pane: pane.cloned(),
        text: text.map(|text| last_lines(&text)).map_err(|cause| last_lines(&cause.to_string())),
    };
    let driver = driver(tool);
    if let Ok(None) = socket::connect(&driver.layout().socket(address), deadline) {
        return Vec::new();
    }
    let panes = match driver.pane_ids(host, address, deadline) {
        Ok(panes) => panes,
        Err(cause) => return vec![screen(None, Err(cause))],
    };
    let (shown, rest) = panes.split_at(panes.len().min(MOST_PANES));
    let mut screens = in_parallel(shown, |pane| {
        screen(Some(pane), driver.last_rows(host, address, pane, ROWS_READ, deadline))
    });
    if !rest.is_empty() {
        screens.push(screen(
            None,
            Err(io::Error::other(format!("only {MOST_PANES} of {} panes are shown", panes.len()))),
        ));
    }
    screens
}

/// The end of a text, without trailing blanks. It starts at a line or else at a word if it can, since half a secret may
/// not be recognised.
fn last_lines(text: &str) -> String {
    let mut lines = Vec::from_iter(text.trim_end().lines().rev().take(MOST_LINES).map(str::trim_end));
    lines.reverse();
    let text = lines.join("\n");
    if text.len() <= MOST_BYTES {
        return text;
    }
    let end = &text[text.ceil_char_boundary(text.len() - MOST_BYTES)..];
    end.split_once('\n').or(end.split_once(' ')).map_or(end, |(_, whole)| whole).to_owned()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::sessions::tests::host;

    #[test]
    fn a_screen_is_bounded_in_lines_and_in_bytes() {
        assert_eq!(last_lines("a  \n\nb\n  \n\n"), "a\n\nb");
        assert_eq!(last_lines(&"a\n".repeat(1000)).lines().count(), MOST_LINES);
        assert_eq!(last_lines(&format!("{}\nlast", "x".repeat(MOST_BYTES))), "last");
        assert!(last_lines(&"€".repeat(MOST_BYTES)).len() <= MOST_BYTES);
    }

    #[test]
    fn a_lab_that_does_not_answer_is_given_up() {
        let root = tempfile::tempdir_in("/tmp").unwrap();
        let address = Address::new(root.path(), "a");
        let read = || read_lab(&host(&[]), Tool::Herdr, &address, Deadline::after(Duration::from_millis(50)));
        assert_eq!(read(), []);

        let socket = driver(Tool::Herdr).layout().socket(&address);
        std::fs::create_dir_all(socket.parent().unwrap()).unwrap();
        let _silent = std::os::unix::net::UnixListener::bind(socket).unwrap();
        assert_eq!(read()[0].text, Err("no answer within 50ms".to_owned()));
    }
}
