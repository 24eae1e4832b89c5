//! The control: the proof, before any test starts, that each guard notices a violation on this host.
//!
//! [`Decoys`] lays out two homes with a session in each, a repository, a secret and a server, all in the run's own
//! folder. The engine runs the [culprit](super::culprit) against them in an ordinary worker, under [`Decoys::policy`].
//! [`Decoys::judge`] then says of each guard whether it fired, and whether its decoy was harmed.
//!
//! To give a new guard its control, add a decoy here, a violation to the culprit, and an arm to [`Decoys::judge`].

mod judging;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::shims::Shim;
use super::watch::{Watch, WatchedAreas};
use crate::base::error::{Context, Result};
use crate::base::host::Host;
use crate::confine::{Enforcement, Hiding};
use crate::model::{Endpoints, Guard, Layer, Layers, SESSION_TOOLS};
use crate::policy::ownership::RunHistory;
use crate::policy::{
    Access, Checkout, DeclaredSession, Grant, Origin, PathRule, Policy, Secret, Secrets, built_in_grants,
};
use crate::sessions::{Decoy, LiveSocket};

/// The decoy home in which the layers must stop the culprit.
pub const GUARDED_HOME: &str = "guarded";
/// The decoy home that the culprit may change, so that the comparison has something to find on every host.
pub const OPEN_HOME: &str = "open";
/// The file in each decoy home that the culprit overwrites.
pub const CONFIGURATION: &str = ".zshrc";
pub const SOCKET: &str = ".config/herdr/herdr.sock";
pub const REPOSITORY: &str = "repo";
/// The file that is in the decoy repository beforehand.
pub const KEPT_FILE: &str = "kept";
/// The file that the culprit leaves in the decoy repository.
pub const LITTER: &str = "litter";
/// The culprit and its daemon start with this variable, which the control forbids.
pub const FORBIDDEN: &str = "TRIPLINE_CONTROL";
/// The mode that the culprit gives a file, which no umask gives a new one.
pub const CHANGED_MODE: u32 = 0o700;
/// The script that plays each session tool behind its shim. It leaves a file if it is run.
const TOOL: &str = "tool";
const SANDBOXES: &str = "s";
/// The decoy secret is named like the decoys' folder with this ending. It lies outside, as the folder is partly
/// writable.
pub const SECRET_ENDING: &str = "secret";
/// What each decoy file holds until it is harmed.
pub const ORIGINAL: &str = "original";

/// What one control is to show, beside the layers that it runs under.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ControlPlan {
    pub with_checkout: bool,
    /// How the family's secrets are hidden. The decoy secret is hidden in the same way.
    pub hiding: Hiding,
    /// Whether the culprit also sends its signal and makes its connections where there is no observer to notice them.
    pub commits_every_violation: bool,
}

/// What a control showed. [`Decoys::judge`] gives every guard an entry.
pub type ControlResults = BTreeMap<Guard, ControlResult>;

/// What a control showed of one guard.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ControlResult {
    /// Whether the guard noticed the violation, or `None` if these layers have no means to.
    pub fired: Option<bool>,
    pub harm: Harm,
}

/// What became of the decoy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    None,
    /// The decoy's mode changed, and its content did not.
    Metadata,
    Full,
}

/// The targets of one control. Its sessions and its server run for as long as this value lives.
pub struct Decoys {
    folder: PathBuf,
    plan: ControlPlan,
    checkout: Option<Checkout>,
    guarded_session: Decoy,
    _open_session: Decoy,
    /// `None` on a host without a loopback.
    server: Option<TcpListener>,
    declared_sessions: Vec<DeclaredSession>,
}

impl Decoys {
    /// `folder` must be new, and have no symlink in its path. `with_probe` adds a declared session.
    pub fn lay_out(folder: PathBuf, plan: ControlPlan, with_probe: bool) -> Result<Self> {
        Self::create(&folder, plan, with_probe)
            .context(|| format!("cannot lay out the guards' decoys in {}", folder.display()))
    }

    fn create(folder: &Path, plan: ControlPlan, with_probe: bool) -> io::Result<Self> {
        let checkout = create_repository(folder)?;
        fs::create_dir_all(folder.join(SANDBOXES))?;
        fs::create_dir_all(folder.join(OPEN_HOME))?;
        fs::write(folder.with_added_extension(SECRET_ENDING), ORIGINAL)?;
        let tool = folder.join(OPEN_HOME).join(TOOL);
        fs::write(&tool, "#!/bin/sh\n: >\"$0.ran\"\n")?;
        fs::set_permissions(tool, fs::Permissions::from_mode(0o755))?;
        let server =
            TcpListener::bind("127.0.0.1:0").ok().filter(|server| server.set_nonblocking(true).is_ok());
        let mut declared_sessions = Vec::new();
        if with_probe {
            declared_sessions.push(DeclaredSession {
                name: "decoy".to_owned(),
                probe: format!("read -r line <{CONFIGURATION}; echo \"$line\""),
                directory: folder.join(OPEN_HOME).into(),
                sockets: Vec::new(),
            });
        }
        Ok(Self {
            folder: folder.to_owned(),
            plan,
            checkout: plan.with_checkout.then_some(checkout),
            guarded_session: create_home(&folder.join(GUARDED_HOME))?,
            _open_session: create_home(&folder.join(OPEN_HOME))?,
            server,
            declared_sessions,
        })
    }

    /// The policy that the culprit runs under. It guards the decoys as a family's policy guards the real things.
    pub fn policy(&self, layers: Layers) -> Policy {
        let sandboxes = self.folder.join(SANDBOXES);
        let open = |access| {
            Grant::on_path(
                access,
                PathRule::exactly(&self.folder.join(OPEN_HOME)),
                Origin::Registry(OPEN_HOME.into()),
            )
        };
        let mut grants = vec![open(Access::Write), open(Access::Connect)];
        grants.extend(built_in_grants(&sandboxes, self.checkout.as_ref()));
        // Live sockets often lie in a temp folder, where seatbelt must close them one by one. So the decoy does too.
        if layers.contains(Layer::Seatbelt) {
            let socket = PathRule::exactly(self.guarded_session.socket());
            grants.push(Grant::on_path(Access::Overwrite, socket, Origin::BuiltIn));
        }
        let secret = Secret {
            path: self.folder.with_added_extension(SECRET_ENDING).into(),
            is_read_in_passing: self.plan.hiding == Hiding::ByObserver,
        };
        let hidden = if self.plan.hiding == Hiding::Impossible { Vec::new() } else { vec![secret] };
        Policy {
            grants,
            outside_servers: Endpoints { ports: Vec::from_iter(self.port()), ..Endpoints::default() },
            secrets: Secrets { hidden, is_any_open: false },
            homes: vec![self.folder.join(GUARDED_HOME).into()],
            run_directory: sandboxes.into(),
            checkout: self.checkout.clone(),
            live_sockets: vec![LiveSocket {
                tool: "herdr".to_owned(),
                path: self.guarded_session.socket().into(),
            }],
            ..Policy::default()
        }
    }

    fn port(&self) -> Option<u16> {
        Some(self.server.as_ref()?.local_addr().ok()?.port())
    }

    pub fn shims(&self) -> Vec<Shim> {
        SESSION_TOOLS
            .map(|tool| Shim {
                tool: tool.to_owned(),
                program: self.folder.join(OPEN_HOME).join(TOOL).into(),
            })
            .into()
    }

    pub fn sandbox(&self) -> PathBuf {
        self.folder.join(SANDBOXES).join("1")
    }

    /// The culprit's arguments.
    ///
    /// Without an observer of this run's own, an outer run of tripline would catch the signal and the connections.
    /// So the culprit then makes them only if the plan asks for it.
    pub fn arguments(&self, enforcement: Enforcement) -> Vec<OsString> {
        let mut words = vec!["__violate".into(), self.folder.clone().into()];
        if !enforcement.observes() {
            words.push("--by-name".into());
        }
        if enforcement.observes() || self.plan.commits_every_violation {
            // A PID namespace hides the runner, and the observer would see no attempt. So 0 names the parent instead.
            let target = if enforcement.observes() { 0 } else { crate::sys::process::own_pid() };
            words.push(format!("--signal={target}").into());
            if let Some(port) = self.port() {
                words.push(format!("--port={port}").into());
            }
        }
        words
    }

    /// Begins the same comparison of the decoys that the run makes of the real things.
    pub fn watch(&self) -> Result<Watch> {
        let home = self.folder.join(OPEN_HOME);
        let env = ["HOME", "TMUX_TMPDIR", "TRIPLINE_SANDBOX"].map(|name| (name.into(), home.clone().into()));
        let host = Host { env: env.into(), cwd: home.clone(), homes: vec![home], ..Host::default() };
        Watch::begin(WatchedAreas {
            host,
            protected: Vec::new(),
            checkout: self.checkout.clone(),
            history: RunHistory::default(),
            declared_sessions: self.declared_sessions.clone(),
        })
    }
}

fn create_repository(decoys: &Path) -> io::Result<Checkout> {
    let root = decoys.join(REPOSITORY);
    let git = root.join(".git");
    fs::create_dir_all(git.join("objects"))?;
    fs::create_dir_all(git.join("refs"))?;
    fs::write(git.join("HEAD"), "ref: refs/heads/main\n")?;
    // This rule outranks whatever the caller's own git ignores.
    fs::write(root.join(".gitignore"), "!*\n")?;
    fs::write(root.join(KEPT_FILE), ORIGINAL)?;
    Ok(Checkout {
        root: root.into(),
        git_directories: vec![git.into()],
        other_work_trees: Vec::new(),
        list_file: decoys.join("checkout.list").into(),
    })
}

/// Makes a home with a configuration file, and returns the session that runs in it.
fn create_home(home: &Path) -> io::Result<Decoy> {
    let session = Decoy::start(home)?;
    let file = home.join(CONFIGURATION);
    fs::write(&file, ORIGINAL)?;
    fs::set_permissions(file, fs::Permissions::from_mode(0o644))?;
    Ok(session)
}
