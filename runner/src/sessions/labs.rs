//! The servers around one test of a family with `labs`: for each tool, a lab and a stand-in.
//!
//! [`start`] runs before the test and [`finish`] after it, each in a process of its own inside the test's sandbox. So
//! `start` saves each [`StandIn`] in a file, from which `finish` reads it back.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::driver::driver;
use super::lab::Lab;
use super::stand_in::StandIn;
use super::{Address, DEFAULT, NAMED_STAND_IN, in_parallel, lab, pane_screens, sandbox, server};
use crate::base::error::{Context, Error, Result};
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::model::{InPane, PaneScreen, Tool, UncheckedSubject, Violation};
use crate::sys::wait::Deadline;

/// Gives a test the name of its lab.
pub const NAME_VARIABLE: &str = "TRIPLINE_LAB";
/// Gives a test the tools that have such a lab, with spaces between them.
pub const TOOLS_VARIABLE: &str = "TRIPLINE_LAB_TOOLS";
/// For how many labs of one tool the screens are read, and how long that may take in all.
const MOST_LABS_READ: usize = 8;
const SCREENS_LIMIT: Duration = Duration::from_secs(5);

/// Starts each tool's stand-in and lab, and returns the variables that the test gets. As `in_pane` asks, those make
/// the test look as if it ran in a pane of the stand-in.
pub fn start(host: &Host, tools: &[Tool], in_pane: InPane) -> Result<Vec<(String, String)>> {
    let name = lab::new_name("test");
    let mut stand_ins = Vec::new();
    for started in in_parallel(tools, |&tool| start_tool(host, tool, &name, in_pane)) {
        match started {
            Ok(stand_in) => stand_ins.push(stand_in),
            Err(error) => {
                in_parallel(tools, |&tool| stop_all(host, tool));
                return Err(error);
            }
        }
    }
    let tool_names: Vec<&str> = tools.iter().map(|tool| tool.name()).collect();
    let mut variables =
        vec![(NAME_VARIABLE.to_owned(), name), (TOOLS_VARIABLE.to_owned(), tool_names.join(" "))];
    if in_pane != InPane::No {
        for stand_in in stand_ins {
            variables.extend(stand_in.pane_variables);
        }
    }
    Ok(variables)
}

/// What the panes show, of the test's lab and of any other that it has started.
pub fn screens(host: &Host, tools: &[Tool]) -> Vec<PaneScreen> {
    in_parallel(tools, |&tool| screens_of_tool(host, tool)).concat()
}

fn screens_of_tool(host: &Host, tool: Tool) -> Vec<PaneScreen> {
    let mut labs = sessions_in_sandbox(host, tool).unwrap_or_default();
    labs.retain(|address| address.name != DEFAULT && address.name != NAMED_STAND_IN);
    labs.sort_by_key(|address| !address.name.starts_with(lab::PREFIX));
    labs.truncate(MOST_LABS_READ);
    let deadline = Deadline::after(SCREENS_LIMIT);
    in_parallel(&labs, |address| pane_screens::read_lab(host, tool, address, deadline)).concat()
}

/// Checks each stand-in and reads the [`screens`], then stops all of the tools' servers in the sandbox.
pub fn finish(host: &Host, tools: &[Tool]) -> Result<(Vec<Violation>, Vec<PaneScreen>)> {
    let (mut violations, mut screens) = (Vec::new(), Vec::new());
    for finished in in_parallel(tools, |&tool| finish_tool(host, tool)) {
        let (found, shown) = finished?;
        violations.extend(found);
        screens.extend(shown);
    }
    Ok((violations, screens))
}

fn check_stand_ins(host: &Host, tool: Tool) -> Result<Vec<Violation>> {
    Ok(match read_stand_ins(&stand_in_file(host, tool)?) {
        Ok(stand_ins) => in_parallel(&stand_ins, |stand_in| stand_in.check(host)).concat(),
        Err(error) => {
            vec![Violation::Unchecked { subject: UncheckedSubject::StandIn(tool), cause: error.message() }]
        }
    })
}

fn finish_tool(host: &Host, tool: Tool) -> Result<(Vec<Violation>, Vec<PaneScreen>)> {
    // Whether the test has failed is not known yet. The screens are read during the check, so a pass loses no time.
    let (violations, screens) = std::thread::scope(|scope| {
        let reader = scope.spawn(|| screens_of_tool(host, tool));
        (check_stand_ins(host, tool), reader.join().unwrap_or_default())
    });
    let violations = violations?;
    let stopped = stop_all(host, tool);
    // A failure to stop must not hide a violation. The worker ends a server that is left.
    if violations.is_empty() {
        stopped?;
    }
    Ok((violations, screens))
}

/// Returns the stand-in in whose pane the test may start.
fn start_tool(host: &Host, tool: Tool, name: &str, in_pane: InPane) -> Result<StandIn> {
    let root = root(host, tool)?;
    let state = lab::state_directory(host)?;
    std::fs::create_dir_all(&state)
        .and_then(|()| driver(tool).prepare_root(&root))
        .context(|| format!("cannot prepare the sandbox for {tool}"))?;
    let lab = Lab::new(host, tool, name)?;
    let mut places = vec![(DEFAULT, state.clone())];
    // A call that loses the pane's variables still goes to the default session.
    if in_pane == InPane::Named && tool == Tool::Herdr {
        places.insert(0, (NAMED_STAND_IN, state.join("named")));
    }
    // The servers start at the same time, since each is slow.
    let (stand_ins, lab_started) = std::thread::scope(|scope| {
        let lab_thread = scope.spawn(|| lab.start(host));
        let stand_ins = in_parallel(&places, |(name, state)| {
            StandIn::start(host, tool, Address::new(&root, name), state)
        });
        (stand_ins, lab_thread.join())
    });
    let mut stand_ins = stand_ins.into_iter().collect::<Result<Vec<_>>>()?;
    lab_started.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    // The record comes last, since its snapshot must find the stand-in running.
    lab.write_record(host)?;
    lab::create_json(&stand_in_file(host, tool)?, &stand_ins)?;
    Ok(stand_ins.swap_remove(0))
}

/// Stops every server of the tool under the sandbox's root, those that the test started too.
fn stop_all(host: &Host, tool: Tool) -> Result<()> {
    let sessions = sessions_in_sandbox(host, tool)?;
    in_parallel(&sessions, |address| server::stop(host, tool, address)).into_iter().collect()
}

fn sessions_in_sandbox(host: &Host, tool: Tool) -> Result<Vec<Address>> {
    let mut sessions = driver(tool).layout().sessions_under(&root(host, tool)?);
    // A test may have left a link to a session that is not its own.
    sessions.retain(|address| is_in_sandbox(host, &driver(tool).layout().socket(address)));
    Ok(sessions)
}

/// The tool's root, which must lie in the sandbox. Anywhere else, `default` would be the live session.
fn root(host: &Host, tool: Tool) -> Result<PathBuf> {
    match driver(tool).layout().root(host) {
        Some(root) if is_in_sandbox(host, &root) => Ok(root),
        _ => Err(Error::setup(format!("{tool} would keep its sessions outside the test's sandbox"))
            .help("in a family with `labs`, do not set, pass or remove XDG_CONFIG_HOME or TMUX_TMPDIR")),
    }
}

fn is_in_sandbox(host: &Host, path: &Path) -> bool {
    let path = resolve(path);
    // `..` survives in the part of a path that does not exist yet.
    sandbox(host).is_some_and(|sandbox| path.starts_with(resolve(sandbox)))
        && path.iter().all(|part| part != "..")
}

fn stand_in_file(host: &Host, tool: Tool) -> Result<PathBuf> {
    Ok(lab::state_directory(host)?.join(format!("{tool}-stand-in.json")))
}

fn read_stand_ins(file: &Path) -> Result<Vec<StandIn>> {
    let reading = || format!("cannot read {}", file.display());
    let json = std::fs::read(file).context(reading)?;
    serde_json::from_slice(&json).context(reading)
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;
    use crate::sessions::tests::host;

    #[test]
    fn no_stand_in_starts_outside_a_sandbox() {
        let sandbox = [("TRIPLINE_SANDBOX", "/no/box"), ("XDG_CONFIG_HOME", "/no/box/../home")];
        for variables in [&sandbox[..0], &sandbox[..1], &sandbox[..]] {
            for &tool in Tool::VARIANTS {
                let refusal = root(&host(variables), tool).unwrap_err();
                assert!(refusal.message().contains("outside the test's sandbox"));
            }
        }
    }

    #[test]
    fn stopping_follows_no_link_out_of_the_sandbox() {
        let (sandbox, home) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let socket = home.path().join("herdr.sock");
        let live = std::os::unix::net::UnixListener::bind(&socket).unwrap();
        live.set_nonblocking(true).unwrap();
        std::os::unix::fs::symlink(home.path(), sandbox.path().join("herdr")).unwrap();
        let sandbox = sandbox.path().to_str().unwrap();

        stop_all(&host(&[("TRIPLINE_SANDBOX", sandbox), ("XDG_CONFIG_HOME", sandbox)]), Tool::Herdr).unwrap();

        assert_eq!(live.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    }
}
