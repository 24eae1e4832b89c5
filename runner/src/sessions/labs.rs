//! A family's `labs`: the servers around one test. Both ends run inside that test's sandbox.

use std::path::{Path, PathBuf};

use super::driver::driver;
use super::lab::Lab;
use super::stand_in::StandIn;
use super::{lab, sandbox, server, side_by_side};
use crate::base::error::{Context, Error, Result};
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::model::{Tool, UncheckedSubject, Violation};

pub const NAME_VARIABLE: &str = "TRIPLINE_LAB";
pub const TOOLS_VARIABLE: &str = "TRIPLINE_LAB_TOOLS";

/// Starts each tool's stand-in and lab, and returns the variables that the test gets.
pub fn start(host: &Host, tools: &[Tool], in_pane: bool) -> Result<Vec<(String, String)>> {
    let name = lab::new_name("test");
    let started: Result<Vec<StandIn>> =
        side_by_side(tools, |&tool| start_tool(host, tool, &name)).into_iter().collect();
    let stand_ins = started.inspect_err(|_| {
        side_by_side(tools, |&tool| stop_all(host, tool));
    })?;
    let tools: Vec<&str> = tools.iter().map(|tool| tool.name()).collect();
    let mut variables = vec![(NAME_VARIABLE.to_owned(), name), (TOOLS_VARIABLE.to_owned(), tools.join(" "))];
    if in_pane {
        variables.extend(stand_ins.into_iter().flat_map(|stand_in| stand_in.pane_variables));
    }
    Ok(variables)
}

/// Checks each stand-in, then stops all of the tools' servers in the sandbox.
pub fn finish(host: &Host, tools: &[Tool]) -> Result<Vec<Violation>> {
    let violations = side_by_side(tools, |&tool| {
        let violations = match read_stand_in(&record(host, tool)?) {
            Ok(stand_in) => stand_in.check(host, &lab::state_directory(host)?),
            Err(error) => {
                vec![Violation::Unchecked {
                    subject: UncheckedSubject::StandIn(tool),
                    cause: error.message(),
                }]
            }
        };
        // The worker ends a server that is left, and a finding must not be lost over that.
        match stop_all(host, tool) {
            Err(error) if violations.is_empty() => Err(error),
            _ => Ok(violations),
        }
    });
    Ok(violations.into_iter().collect::<Result<Vec<_>>>()?.concat())
}

fn start_tool(host: &Host, tool: Tool, name: &str) -> Result<StandIn> {
    let (root, state) = (root(host, tool)?, lab::state_directory(host)?);
    std::fs::create_dir_all(&state)
        .and_then(|()| driver(tool).furnish(&root))
        .context(|| format!("cannot prepare the sandbox for {tool}"))?;
    let lab = Lab::new(host, tool, name)?;
    let (stand_in, lab_started) = std::thread::scope(|scope| {
        let lab = scope.spawn(|| lab.start(host));
        (StandIn::start(host, tool, &root, &state), lab.join())
    });
    let stand_in = stand_in?;
    lab_started.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    lab.claim(host)?;
    lab::write(&record(host, tool)?, &stand_in)?;
    Ok(stand_in)
}

fn stop_all(host: &Host, tool: Tool) -> Result<()> {
    let mut sessions = driver(tool).layout().sessions_under(&root(host, tool)?);
    // A test may have left a link to a session that is not its own.
    sessions.retain(|address| is_in_sandbox(host, &driver(tool).layout().socket(address)));
    side_by_side(&sessions, |address| server::stop(host, tool, address)).into_iter().collect()
}

/// The tool's directory in the sandbox. Anywhere else, `default` would be the live session.
fn root(host: &Host, tool: Tool) -> Result<PathBuf> {
    driver(tool).layout().root(host).filter(|root| is_in_sandbox(host, root)).ok_or_else(|| {
        Error::setup(format!("{tool} would keep its sessions outside the test's sandbox"))
            .help("in a family with `labs`, do not set, pass or remove XDG_CONFIG_HOME or TMUX_TMPDIR")
    })
}

fn is_in_sandbox(host: &Host, path: &Path) -> bool {
    let path = resolve(path);
    // `..` survives in the part of a path that does not exist yet.
    sandbox(host).is_some_and(|sandbox| path.starts_with(resolve(sandbox)))
        && path.iter().all(|part| part != "..")
}

fn record(host: &Host, tool: Tool) -> Result<PathBuf> {
    Ok(lab::state_directory(host)?.join(format!("{tool}-stand-in.json")))
}

fn read_stand_in(file: &Path) -> Result<StandIn> {
    let read = || std::io::Result::Ok(serde_json::from_slice(&std::fs::read(file)?)?);
    read().context(|| format!("cannot read {}", file.display()))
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
