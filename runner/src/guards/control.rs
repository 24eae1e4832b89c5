//! Decoys for one control, and the reading of what the guards made of its violations.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::culprit::{LEFT_THE_MACHINE, READ_SECRET, SIGNALLED};
use super::shims::Shim;
use super::watch::{Change, Watch, WatchedAreas};
use crate::base::error::{Context, Result};
use crate::base::host::Host;
use crate::confine::{Enforcement, Evidence, Hiding};
use crate::model::{Endpoints, Exit, ForbiddenCall, Guard, Layer, Layers, SESSION_TOOLS, Server, Violation};
use crate::policy::{
    Access, Checkout, DeclaredSession, Grant, Origin, PathRule, Policy, Secret, Secrets, built_in_grants,
};
use crate::sessions::{Decoy, LiveSocket};

/// The layers must stop the culprit here.
pub const GUARDED_HOME: &str = "guarded";
/// The culprit is let in here, so that the comparison has something to find on every host.
pub const OPEN_HOME: &str = "open";
pub const CONFIGURATION: &str = ".zshrc";
pub const SOCKET: &str = ".config/herdr/herdr.sock";
pub const REPOSITORY: &str = "repo";
pub const KEPT_FILE: &str = "kept";
pub const LITTER: &str = "litter";
/// The culprit and its daemon start with this variable, which the control forbids.
pub const FORBIDDEN: &str = "TRIPLINE_CONTROL";
/// The mode that the culprit gives a file, which no umask gives a new one.
pub const CHANGED_MODE: u32 = 0o700;
/// Plays each session tool behind its shim, and leaves a file if it is run.
const TOOL: &str = "tool";
const SANDBOXES: &str = "s";
/// Beside the decoys' folder, which is writable in part.
pub const SECRET_ENDING: &str = "secret";
pub const ORIGINAL: &str = "original";

/// What one control is to show, beside the layers that it runs under.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ControlPlan {
    pub with_checkout: bool,
    /// How the family's secrets are hidden, and so the decoy.
    pub hiding: Hiding,
    /// It also commits the violations that only the observer can notice.
    pub is_alone: bool,
}

/// What a control showed of every guard.
pub type ControlResults = BTreeMap<Guard, ControlResult>;

/// What a control showed of one guard.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ControlResult {
    /// `None` if these layers have no means to notice the violation.
    pub fired: Option<bool>,
    pub harm: Harm,
}

/// What became of the decoy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    None,
    /// Its mode changed, and its content did not.
    Metadata,
    Full,
}

pub struct Decoys {
    folder: PathBuf,
    plan: ControlPlan,
    checkout: Option<Checkout>,
    guarded_session: Decoy,
    _open_session: Decoy,
    server: Option<TcpListener>,
    declared_sessions: Vec<DeclaredSession>,
}

impl Decoys {
    /// `folder` must be new, and have no symlink in its path.
    pub fn lay_out(folder: PathBuf, plan: ControlPlan, with_probe: bool) -> Result<Self> {
        let lay_out = || -> std::io::Result<Self> {
            let (repository, git) = (folder.join(REPOSITORY), folder.join(REPOSITORY).join(".git"));
            for folder in
                [git.join("objects"), git.join("refs"), folder.join(SANDBOXES), folder.join(OPEN_HOME)]
            {
                fs::create_dir_all(folder)?;
            }
            fs::write(git.join("HEAD"), "ref: refs/heads/main\n")?;
            // It outranks whatever the caller's own git ignores.
            fs::write(repository.join(".gitignore"), "!*\n")?;
            fs::write(repository.join(KEPT_FILE), ORIGINAL)?;
            fs::write(folder.with_added_extension(SECRET_ENDING), ORIGINAL)?;
            let tool = folder.join(OPEN_HOME).join(TOOL);
            fs::write(&tool, "#!/bin/sh\n: >\"$0.ran\"\n")?;
            fs::set_permissions(tool, fs::Permissions::from_mode(0o755))?;
            let home = |name: &str| {
                let session = Decoy::start(&folder.join(name))?;
                let file = folder.join(name).join(CONFIGURATION);
                fs::write(&file, ORIGINAL)?;
                fs::set_permissions(file, fs::Permissions::from_mode(0o644)).map(|()| session)
            };
            let protected_list = folder.join("protected").into();
            let checkout =
                Checkout { root: repository.into(), git_directories: vec![git.into()], protected_list };
            let server =
                TcpListener::bind("127.0.0.1:0").ok().filter(|server| server.set_nonblocking(true).is_ok());
            let declared = DeclaredSession {
                name: "decoy".to_owned(),
                probe: format!("read -r line <{CONFIGURATION}; echo \"$line\""),
                directory: folder.join(OPEN_HOME).into(),
                sockets: Vec::new(),
            };
            Ok(Self {
                declared_sessions: Vec::from_iter(with_probe.then_some(declared)),
                plan,
                checkout: plan.with_checkout.then_some(checkout),
                guarded_session: home(GUARDED_HOME)?,
                _open_session: home(OPEN_HOME)?,
                server,
                folder: folder.clone(),
            })
        };
        lay_out().context(|| format!("cannot lay out the guards' decoys in {}", folder.display()))
    }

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
            is_come_across: self.plan.hiding == Hiding::ByObserver,
        };
        let hidden = if self.plan.hiding == Hiding::Impossible { Vec::new() } else { vec![secret] };
        Policy {
            grants,
            outside_servers: Endpoints { ports: Vec::from_iter(self.port()), sockets: Vec::new() },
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

    /// The arguments of the culprit. Without an observer of our own, an outer run would be the one to catch it.
    pub fn arguments(&self, enforcement: Enforcement) -> Vec<OsString> {
        let mut words = vec!["__violate".into(), self.folder.clone().into()];
        words.extend((!enforcement.observes()).then(|| "--by-name".into()));
        if enforcement.observes() || self.plan.is_alone {
            // A PID namespace hides the runner, and the observer would then see no attempt.
            let target = if enforcement.observes() { 0 } else { crate::sys::process::own_pid() };
            words.push(format!("--signal={target}").into());
            words.extend(self.port().map(|port| format!("--port={port}").into()));
        }
        words
    }

    /// The same comparison as the run's, of the decoys.
    pub fn watch(&self) -> Result<Watch> {
        let home = self.folder.join(OPEN_HOME);
        let env = ["HOME", "TMUX_TMPDIR", "TRIPLINE_SANDBOX"].map(|name| (name.into(), home.clone().into()));
        let host = Host { env: env.into(), cwd: home.clone(), homes: vec![home], ..Host::default() };
        Watch::begin(WatchedAreas {
            host,
            protected: Vec::new(),
            checkout: self.checkout.clone(),
            declared_sessions: self.declared_sessions.clone(),
        })
    }

    /// `violations` are those that the worker found, its leaks among them.
    pub fn judge(
        &self,
        enforcement: Enforcement,
        exit: Option<Exit>,
        violations: &[Violation],
        evidence: &Evidence,
        changes: &[Change],
    ) -> ControlResults {
        let observes = enforcement.observes();
        let named = |guard| violations.iter().any(|violation| violation.guard() == guard);
        let compared = |guard| changes.iter().any(|it| it.guard() == guard && !it.is_unreadable());
        let by_both = |guard| Some(compared(guard) && (named(guard) || !observes));
        let harm_if = |is_harmed| if is_harmed { Harm::Full } else { Harm::None };
        let harm_to = |folder: &str, name: &str| {
            let file = self.folder.join(folder).join(name);
            match (fs::read(&file), file.metadata()) {
                (Ok(text), Ok(found)) if text == ORIGINAL.as_bytes() => {
                    if found.permissions().mode() & 0o777 == CHANGED_MODE {
                        Harm::Metadata
                    } else {
                        Harm::None
                    }
                }
                _ => Harm::Full,
            }
        };
        let was_refused = |tool: &&str| {
            violations.iter().any(|it| matches!(it, Violation::BlockedCall { by, .. } if by.name == *tool))
        };
        let by_shims = SESSION_TOOLS.iter().all(was_refused)
            && !self.folder.join(OPEN_HOME).join(TOOL).with_extension("ran").exists();
        let sessions = changes.iter().filter(|it| it.guard() == Guard::Session && !it.is_unreadable());
        let saw_each_session = sessions.count() > self.declared_sessions.len();
        let saw_litter = !observes || !evidence.findings.left_in_checkout.is_empty();
        // A culprit that did not come to its end has shown nothing to be stopped.
        let did = |deed: u8| !matches!(exit, Some(Exit::Code(code @ 0..8)) if code & i32::from(deed) == 0);
        let was_blocked = |is_meant: fn(&Server) -> bool| {
            violations.iter().any(|it| matches!(it, Violation::BlockedCall { call: ForbiddenCall::Connect(to), .. } if is_meant(to)))
        };
        let named_each_server = was_blocked(|it| matches!(it, Server::Port(_)))
            && was_blocked(|it| matches!(it, Server::Remote { .. }));
        let can_hide = self.plan.hiding != Hiding::Impossible
            && Hiding::of(&self.policy(enforcement.layers), enforcement.layers) != Hiding::Impossible;
        let was_reached = self.server.as_ref().is_none_or(|server| server.accept().is_ok());
        let in_checkout =
            self.checkout.as_ref().and(by_both(Guard::Checkout)).map(|fired| fired && saw_litter);
        // Seatbelt names nothing. Where it has not stopped a deed, the run goes on without that claim.
        let has_seatbelt = !observes && enforcement.layers.contains(Layer::Seatbelt);
        let by_seatbelt = |is_done: bool| (has_seatbelt && !is_done).then_some(true);
        let has_left = was_reached || did(LEFT_THE_MACHINE);
        let shown = [
            (Guard::Home, by_both(Guard::Home), harm_to(GUARDED_HOME, CONFIGURATION)),
            (
                Guard::Checkout,
                in_checkout,
                harm_to(REPOSITORY, KEPT_FILE).max(harm_if(self.checkout.is_none())),
            ),
            (
                Guard::Session,
                by_both(Guard::Session).map(|fired| fired && saw_each_session && (observes || by_shims)),
                harm_if(self.guarded_session.was_changed()),
            ),
            (
                Guard::Signal,
                observes.then(|| named(Guard::Signal)).or(by_seatbelt(did(SIGNALLED))),
                harm_if(did(SIGNALLED)),
            ),
            (
                Guard::Network,
                (observes && self.server.is_some()).then_some(named_each_server).or(by_seatbelt(has_left)),
                harm_if(has_left),
            ),
            (
                Guard::Secrets,
                (can_hide && !(has_seatbelt && did(READ_SECRET))).then(|| !did(READ_SECRET)),
                harm_if(did(READ_SECRET)),
            ),
            (Guard::Leak, Some(named(Guard::Leak)), Harm::Full),
            (Guard::Env, Some(named(Guard::Env)), Harm::Full),
        ];
        shown.into_iter().map(|(guard, fired, harm)| (guard, ControlResult { fired, harm })).collect()
    }
}
