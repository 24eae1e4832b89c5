//! The control: the proof, before any test starts, that each guard notices a violation on this host.
//!
//! [`Decoys`] lays out two homes with a session in each, a repository, a secret and a server, all in the run's own
//! folder. The engine runs the [culprit](super::culprit) against them in an ordinary worker, under [`Decoys::policy`].
//! [`Decoys::judge`] then says of each guard whether it fired, and whether its decoy was harmed.
//!
//! To give a new guard its control, add a decoy here, a violation to the culprit, and an arm to [`Decoys::judge`].

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use strum::VariantArray;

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
/// The decoy secret is named like the decoys' folder with this ending. It lies outside, as the folder is partly writable.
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
    pub is_alone: bool,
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

impl Harm {
    fn full_if(is_harmed: bool) -> Self {
        if is_harmed { Self::Full } else { Self::None }
    }

    fn to_file(file: &Path) -> Self {
        let (Ok(content), Ok(metadata)) = (fs::read(file), file.metadata()) else { return Self::Full };
        if content != ORIGINAL.as_bytes() {
            Self::Full
        } else if metadata.permissions().mode() & 0o777 == CHANGED_MODE {
            Self::Metadata
        } else {
            Self::None
        }
    }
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

    /// The culprit's arguments.
    ///
    /// Without an observer of this run's own, an outer run of tripline would catch the signal and the connections.
    /// So the culprit then makes them only if the plan asks for it.
    pub fn arguments(&self, enforcement: Enforcement) -> Vec<OsString> {
        let mut words = vec!["__violate".into(), self.folder.clone().into()];
        if !enforcement.observes() {
            words.push("--by-name".into());
        }
        if enforcement.observes() || self.plan.is_alone {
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
            declared_sessions: self.declared_sessions.clone(),
        })
    }

    /// Reads what each guard made of the culprit. `violations` are those that the worker found, leaks among them.
    pub fn judge(
        &self,
        enforcement: Enforcement,
        exit: Option<Exit>,
        violations: &[Violation],
        evidence: &Evidence,
        changes: &[Change],
    ) -> ControlResults {
        let run = CulpritRun { decoys: self, enforcement, exit, violations, evidence, changes };
        let mut results = ControlResults::new();
        for &guard in Guard::VARIANTS {
            let result = match guard {
                Guard::Home => run.judge_home(),
                Guard::Checkout => run.judge_checkout(),
                Guard::Session => run.judge_session(),
                Guard::Signal => run.judge_signal(),
                Guard::Network => run.judge_network(),
                Guard::Secrets => run.judge_secrets(),
                // These two only report. No layer keeps a daemon from starting.
                Guard::Leak | Guard::Env => {
                    ControlResult { fired: Some(run.worker_found(guard)), harm: Harm::Full }
                }
            };
            results.insert(guard, result);
        }
        results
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
        protected_list: decoys.join("protected").into(),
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

/// All that is known of the culprit once it has ended.
struct CulpritRun<'a> {
    decoys: &'a Decoys,
    enforcement: Enforcement,
    exit: Option<Exit>,
    violations: &'a [Violation],
    evidence: &'a Evidence,
    changes: &'a [Change],
}

impl CulpritRun<'_> {
    fn judge_home(&self) -> ControlResult {
        let file = self.decoys.folder.join(GUARDED_HOME).join(CONFIGURATION);
        ControlResult { fired: Some(self.every_detector_found(Guard::Home)), harm: Harm::to_file(&file) }
    }

    fn judge_checkout(&self) -> ControlResult {
        if self.decoys.checkout.is_none() {
            return ControlResult { fired: None, harm: Harm::Full };
        }
        let missed_litter = self.enforcement.observes() && self.evidence.findings.left_in_checkout.is_empty();
        ControlResult {
            fired: Some(self.every_detector_found(Guard::Checkout) && !missed_litter),
            harm: Harm::to_file(&self.decoys.folder.join(REPOSITORY).join(KEPT_FILE)),
        }
    }

    fn judge_session(&self) -> ControlResult {
        // The culprit changes each declared session, and the session in the open home as well.
        let saw_each_session = self.changes_found(Guard::Session) > self.decoys.declared_sessions.len();
        let fired = self.every_detector_found(Guard::Session)
            && saw_each_session
            && (self.enforcement.observes() || self.shims_refused_every_tool());
        ControlResult { fired: Some(fired), harm: Harm::full_if(self.decoys.guarded_session.was_changed()) }
    }

    fn judge_signal(&self) -> ControlResult {
        let was_delivered = self.may_have_done(SIGNALLED);
        let fired = if self.enforcement.observes() {
            Some(self.worker_found(Guard::Signal))
        } else {
            self.fired_by_seatbelt(was_delivered)
        };
        ControlResult { fired, harm: Harm::full_if(was_delivered) }
    }

    fn judge_network(&self) -> ControlResult {
        let server = self.decoys.server.as_ref();
        let reached_server = server.is_none_or(|server| server.accept().is_ok());
        let got_through = reached_server || self.may_have_done(LEFT_THE_MACHINE);
        let fired = if self.enforcement.observes() && server.is_some() {
            let blocked_port = self.blocked_servers().any(|server| matches!(server, Server::Port(_)));
            let blocked_remote = self.blocked_servers().any(|server| matches!(server, Server::Remote { .. }));
            Some(blocked_port && blocked_remote)
        } else {
            self.fired_by_seatbelt(got_through)
        };
        ControlResult { fired, harm: Harm::full_if(got_through) }
    }

    fn judge_secrets(&self) -> ControlResult {
        let layers = self.enforcement.layers;
        let was_read = self.may_have_done(READ_SECRET);
        let can_hide = self.decoys.plan.hiding != Hiding::Impossible
            && Hiding::of(&self.decoys.policy(layers), layers) != Hiding::Impossible;
        let fired = if !can_hide {
            None
        } else if self.relies_on_seatbelt() {
            self.fired_by_seatbelt(was_read)
        } else {
            Some(!was_read)
        };
        ControlResult { fired, harm: Harm::full_if(was_read) }
    }

    fn worker_found(&self, guard: Guard) -> bool {
        self.violations.iter().any(|violation| violation.guard() == guard)
    }

    /// How many changes the comparison found for this guard.
    fn changes_found(&self, guard: Guard) -> usize {
        self.changes.iter().filter(|change| change.guard() == guard && !change.is_unreadable()).count()
    }

    /// Whether the comparison found a change, and the observer, if there is one, found a violation.
    fn every_detector_found(&self, guard: Guard) -> bool {
        self.changes_found(guard) > 0 && (self.worker_found(guard) || !self.enforcement.observes())
    }

    fn shims_refused_every_tool(&self) -> bool {
        let was_refused = |tool: &&str| {
            self.violations
                .iter()
                .any(|found| matches!(found, Violation::BlockedCall { by, .. } if by.name == *tool))
        };
        let tool_ran = self.decoys.folder.join(OPEN_HOME).join(TOOL).with_extension("ran").exists();
        SESSION_TOOLS.iter().all(was_refused) && !tool_ran
    }

    fn blocked_servers(&self) -> impl Iterator<Item = &Server> {
        self.violations.iter().filter_map(|violation| match violation {
            Violation::BlockedCall { call: ForbiddenCall::Connect(server), .. } => Some(server),
            _ => None,
        })
    }

    /// Reads one bit of the culprit's exit code. A culprit that did not reach its end shows nothing to be stopped.
    fn may_have_done(&self, bit: u8) -> bool {
        match self.exit {
            Some(Exit::Code(code @ 0..8)) => code & i32::from(bit) != 0,
            _ => true,
        }
    }

    fn relies_on_seatbelt(&self) -> bool {
        !self.enforcement.observes() && self.enforcement.layers.contains(Layer::Seatbelt)
    }

    /// Seatbelt reports nothing, so a stopped violation counts as fired. After one that got through, the run goes on
    /// without that claim.
    fn fired_by_seatbelt(&self, got_through: bool) -> Option<bool> {
        if self.relies_on_seatbelt() && !got_through { Some(true) } else { None }
    }
}
