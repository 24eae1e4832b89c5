//! Findings: who tried what, what became of it, and what to do.
//!
//! [`Wording::findings`] is the entry point. A finding's help has two halves where it can: what the test should do
//! instead, and the line of the registry that would allow all that it did.

use std::collections::BTreeSet;
use std::path::Path;

use strum::VariantArray;

use super::needs::group_of;
use super::protection::session_changes;
use super::{MOST_NAMED, Wording, stand_in};
use crate::base::glob;
use crate::base::text::{listed, shortened, some_of};

use crate::base::paths::{lies_in, resolve};
use crate::model::{
    Backup, CommandLine, Delivery, Disturbance, FileChange, FileEvent, FileOperation, ForbiddenCall, Guard,
    Network, OutsideProcess, Server, SessionComparison, Tool, UncheckedSubject, Violation, Zone,
};
use crate::policy::cargo_home;
use crate::report::allowances::{allow_line, help_text, joint_help};
use crate::report::{AllowEntry, Finding, FindingCause};
use crate::sessions;

const JVM_LAUNCHERS: &[&str] = &["java", "javac", "javadoc", "jar", "jarsigner", "jshell", "keytool"];
const OWN_SERVER_ADVICE: &str = "start a server of the test's own";
const OWN_CARGO_HOME_ADVICE: &str = "give it a CARGO_HOME of its own with `env.pass = [\"!CARGO_HOME\"]`";
const STALE_OUTPUT_ADVICE: &str =
    "if it is stale output, remove it yourself, and otherwise work under $TMPDIR";
const LITTER_ADVICE: &str = "write under $TMPDIR, remove the file again, or add it to .gitignore; \
    a file that is to stay, such as a first snapshot, needs `git add`";
const WITHOUT_LAYERS: &str = "`layers = { namespaces = false, landlock = false, observer = false }`";
const UNTRACED_HELP: &str = "only a change that the observer would have seen can be told from yours";
const PROBE_HELP: &str =
    "run its probe to see what it prints now; a probe cannot tell a test's change from yours";
const MISSING_TRIP_HELP: &str =
    "if only the observer can see what it does, add `requires = [\"layer:observer\"]` to its family";
const JVM_ADVICE: &str =
    "a JVM ignores $HOME; `env.set = { JAVA_TOOL_OPTIONS = \"-Duser.home=${HOME}\" }` gives it the test's";
const NO_COMPARISON_HELP: &str = "tripline cannot show that nothing changed; mend that, and run again";

/// The test and the family that a violation or a note belongs to. Both are empty if it was traced to none.
#[derive(Clone, Copy, Default)]
pub(super) struct Author<'a> {
    pub test: &'a str,
    pub family: &'a str,
}

/// The parts of a finding about a blocked call.
struct CallWords {
    /// The words that follow "tried to".
    attempt: String,
    cause: FindingCause,
    /// This is present if an `allow` does not cure the call.
    help: Option<String>,
}

impl Wording<'_> {
    /// The findings of one test or case. Those that an `allow` cures all get the one help that cures them all.
    pub(super) fn findings(&self, violations: &[Violation], by: Author) -> Vec<Finding> {
        let mut findings =
            Vec::from_iter(violations.iter().map(|violation| self.bare_finding(violation, by)));
        let help = joint_help(findings.iter().filter_map(|finding| finding.cause.as_ref()), &[by.family]);
        for finding in &mut findings {
            if finding.cause.as_ref().is_some_and(|cause| !cause.allow.is_empty()) {
                finding.help.clone_from(&help);
            }
        }
        findings
    }

    pub(super) fn finding(&self, violation: &Violation, by: Author) -> Finding {
        self.findings(std::slice::from_ref(violation), by).remove(0)
    }

    /// A finding that an `allow` cures has no help yet.
    fn bare_finding(&self, violation: &Violation, by: Author) -> Finding {
        let finding = |detail: String| Finding::new(violation.guard(), detail);
        match violation {
            Violation::BlockedCall { by: process, call, count } => {
                let CallWords { attempt, cause, help } = self.call(process, call, by);
                let detail =
                    format!("{} tried to {attempt}; blocked", self.command_of_test(process, by.test));
                Finding { blocked: true, count: *count, help, ..finding(detail).cause(cause) }
            }
            Violation::Litter(files) => {
                let names = some_of(files.iter().map(|file| self.path(file)), MOST_NAMED);
                let allow = self.entries_for_files(files.iter().map(|file| &**file));
                let cause = FindingCause { group: group_of(&allow), ..FindingCause::new(&names) };
                finding(format!("left {names} in the checkout, where git does not ignore it; not removed"))
                    .cause(cause.cured_by(LITTER_ADVICE, allow))
            }
            Violation::GitInOtherTree { command, tree } => {
                let (command, tree) = (self.hide(command), self.path(tree));
                finding(format!("ran `git {command}` in {tree}, which is another work tree; not blocked"))
                    .cause(cause_at_path("write", &tree, "work in a clone under $TMPDIR"))
            }
            Violation::Leak(processes) => {
                let advice = "stop it, and wait for it, before the test ends";
                let programs = BTreeSet::from_iter(processes.iter().map(|process| self.hide(&process.name)));
                finding(self.leak(processes))
                    .help(help_text(advice, "`leaks = \"warn\"`", &[by.family]))
                    .cause(FindingCause::new(some_of(programs, MOST_NAMED)))
            }
            Violation::Daemon { program, names, count } => {
                let told = finding(self.daemon(program, names)).help(daemon_help(names, by));
                Finding { count: *count, ..told.cause(FindingCause::new(self.hide(program))) }
            }
            Violation::StandInAsked { tool, request, count } => {
                let told =
                    finding(self.stray_request(*tool, request, by.family)).help(stand_in::advice(*tool));
                let cause = FindingCause::new(format!("{tool} {}", shortened(&self.hide(&request.name), 40)));
                Finding { count: *count, ..told.cause(cause) }
            }
            Violation::StandInReached { tool, event } => {
                finding(self.stand_in_change(*tool, event, by.family)).help(stand_in::advice(*tool))
            }
            Violation::FilesChanged { guard, changes, backup } => {
                let allowing_line =
                    allow_line(&self.entries_for_files(changes.iter().map(|change| &*change.path)));
                finding(format!(
                    "{} during the run; not undone{}",
                    self.file_changes(changes),
                    self.backup(backup)
                ))
                .help(format!(
                    "{UNTRACED_HELP}; {}; if a test is meant to, add {allowing_line}",
                    how_to_tolerate(*guard)
                ))
            }
            Violation::SessionChanged(comparison) => self.changed_session(violation.guard(), comparison),
            Violation::Unchecked { subject, cause } => {
                unchecked(violation.guard(), subject, &self.hide(cause))
            }
            Violation::LabsUnchecked(failure) => {
                finding(format!("the stand-in session could not be checked: {}", self.lab_failure(failure)))
            }
            Violation::MissingTrip(guard) => {
                finding(format!("{} was expected to trip `{guard}`, which stayed silent", by.test))
                    .help(MISSING_TRIP_HELP)
                    .cause(FindingCause::new("an expected trip is missing"))
            }
        }
    }

    fn changed_session(&self, guard: Guard, comparison: &SessionComparison) -> Finding {
        let what = format!("{}: {}", comparison.tool, session_changes(&self.without_values(comparison)));
        if comparison.is_unreadable() {
            return Finding::new(guard, format!("no comparison could be made: {what}"))
                .help(NO_COMPARISON_HELP);
        }
        // A session of no built-in tool is one that the registry declares, with a probe.
        let is_declared = sessions::tool_named(&comparison.tool).is_none();
        let why = if is_declared { PROBE_HELP } else { UNTRACED_HELP };
        Finding::new(guard, what).help(format!("{why}; {}", how_to_tolerate(guard)))
    }

    pub(super) fn leak(&self, processes: &[CommandLine]) -> String {
        format!(
            "left {} running; ended",
            some_of(processes.iter().map(|process| self.command(process)), MOST_NAMED)
        )
    }

    pub(super) fn file_changes(&self, changes: &[FileChange]) -> String {
        let worded = changes.iter().map(|change| {
            let event = match change.event {
                FileEvent::Created => "created",
                FileEvent::Changed => "changed",
                FileEvent::Removed => "removed",
            };
            format!("{} was {event}", self.path(&change.path))
        });
        some_of(worded, MOST_NAMED)
    }

    /// The end of a finding about changed files, which is empty if there was no content to save.
    fn backup(&self, Backup { place, not_saved }: &Backup) -> String {
        let mut words = String::new();
        if let Some(place) = place {
            words += &format!("; the old content is in {}", self.path(place));
        }
        if !not_saved.is_empty() {
            let files = some_of(not_saved.iter().map(|file| self.path(file)), MOST_NAMED);
            words += &format!("; there is no copy of {files}");
        }
        words
    }

    fn daemon(&self, program: &str, names: &[String]) -> String {
        format!(
            "the daemon `{}` started with {} in its environment, and hands that to all it starts; noticed",
            self.hide(program),
            listed(names)
        )
    }

    /// Whether the test was led to this path by the CARGO_HOME that its family gets unasked.
    fn lies_in_given_cargo_home(&self, path: &Path, by: Author) -> bool {
        let family = self.registry.families.iter().find(|family| family.name == by.family);
        let folder = family.and_then(|family| cargo_home::by_default(self.host, family));
        folder.is_some_and(|folder| lies_in(path, &resolve(&folder)))
    }

    fn call(&self, process: &CommandLine, call: &ForbiddenCall, by: Author) -> CallWords {
        match call {
            ForbiddenCall::Change { operation, path, zone } => {
                let (place, advice) = place_and_advice(*zone);
                let advice = advice_for_jvm(process, call).unwrap_or(advice);
                let advice =
                    if self.lies_in_given_cargo_home(path, by) { OWN_CARGO_HOME_ADVICE } else { advice };
                let cause = if *zone == Zone::LiveSocket {
                    cause_at_path("sockets", &self.path(path), advice)
                } else {
                    self.cause_of_change(process, *operation, path, *zone, advice)
                };
                CallWords {
                    attempt: format!("{} {}{place}", verb(*operation), cause.touched),
                    cause,
                    help: None,
                }
            }
            ForbiddenCall::Connect(server) => {
                let (attempt, cause) = self.connection(server);
                let mut families = self.registry.families.iter();
                let is_private =
                    families.any(|family| family.name == by.family && family.network == Network::Private);
                if call.guard() != Guard::Network || !is_private {
                    return CallWords { attempt, cause, help: None };
                }
                // No allowance alone leads out of a private network.
                let line = allow_line(&cause.allow) + " and `network = \"guarded\"`";
                let help = help_text(&cause.advice.unwrap_or_default(), &line, &[by.family]);
                CallWords { attempt, cause: FindingCause::new(cause.touched), help: Some(help) }
            }
            ForbiddenCall::Disturb { how, whom } => {
                let verb = match how {
                    Disturbance::Signal(_) | Disturbance::SignalOnInput | Disturbance::Attach => "signal",
                    Disturbance::Reschedule | Disturbance::Limit | Disturbance::Alter => "change",
                };
                let advice = format!("{verb} only processes that the test started, by their ids");
                let touched = match whom {
                    OutsideProcess::Everyone => "every process".to_owned(),
                    OutsideProcess::Worker => "tripline".to_owned(),
                    OutsideProcess::Named(name) => self.hide(name),
                };
                CallWords {
                    attempt: self.disturbance(*how, whom),
                    cause: FindingCause::new(touched),
                    help: Some(help_text(&advice, WITHOUT_LAYERS, &[by.family])),
                }
            }
        }
    }

    /// The words that follow "tried to", and the cause.
    fn connection(&self, server: &Server) -> (String, FindingCause) {
        let to_socket = |spelled: String, what: &str| {
            let cause = cause_at_path("sockets", &spelled, OWN_SERVER_ADVICE);
            (format!("connect to {spelled}, {what} that is not its own"), cause)
        };
        match server {
            Server::LiveSession { tool, socket } => {
                let spelled = self.path(socket);
                let cause = cause_at_path("sockets", &spelled, &advice_for_live_session(tool));
                (format!("connect to your live {tool} session ({spelled})"), cause)
            }
            Server::Socket(path) => to_socket(self.path(path), "a socket"),
            Server::AbstractSocket(name) => to_socket(self.hide(name), "an abstract socket"),
            Server::Port(address) => {
                let (attempt, cause) = to_socket(self.hide_in_name(&address.to_string()), "a server");
                let port = self.hide_in_name(&address.port().to_string());
                (attempt, FindingCause { allow: vec![AllowEntry::new("ports", &port)], group: port, ..cause })
            }
            Server::Remote { host, address, by } => {
                let spelled = self.hide_in_name(&host.to_string());
                let address = match address {
                    Some(address) => format!(" ({})", self.hide_in_name(&address.to_string())),
                    None => String::new(),
                };
                let is_local = *by == Delivery::ThroughProxy && host.host.is_loopback();
                let advice =
                    if is_local { "add that host to no_proxy" } else { "use a mock of the test's own" };
                let attempt = match by {
                    Delivery::Connection => format!("connect to the remote host {spelled}{address}"),
                    Delivery::Datagram => format!("send to the remote host {spelled}{address}"),
                    Delivery::ThroughProxy => format!("reach {spelled} through your proxy"),
                    Delivery::AsProxy => format!("connect to your proxy ({spelled})"),
                };
                (
                    attempt,
                    FindingCause::new(&spelled).cured_by(advice, vec![AllowEntry::new("hosts", spelled)]),
                )
            }
        }
    }

    fn disturbance(&self, how: Disturbance, whom: &OutsideProcess) -> String {
        let whom = match whom {
            OutsideProcess::Everyone => "every process".to_owned(),
            OutsideProcess::Worker => "its parent, which is tripline".to_owned(),
            OutsideProcess::Named(name) => format!("`{}`, a process that is not its own", self.hide(name)),
        };
        match how {
            Disturbance::Signal(number) => match signal_hook::low_level::signal_name(number) {
                Some(name) => format!("send {name} to {whom}"),
                None => format!("send signal {number} to {whom}"),
            },
            Disturbance::SignalOnInput => format!("have the kernel signal {whom}"),
            Disturbance::Attach => format!("attach a debugger to {whom}"),
            Disturbance::Reschedule => format!("change the priority or the processors of {whom}"),
            Disturbance::Limit => format!("change a limit of {whom}"),
            Disturbance::Alter => format!("change the memory or a setting of {whom}"),
        }
    }
}

/// The finding for a check that could not be made. Values must be hidden in `cause` already.
fn unchecked(guard: Guard, subject: &UncheckedSubject, cause: &str) -> Finding {
    match subject {
        UncheckedSubject::Litter => {
            Finding::new(guard, format!("what the test left in the checkout could not be checked: {cause}"))
        }
        UncheckedSubject::Checkout => {
            Finding::new(guard, format!("no comparison could be made: {cause}")).help(NO_COMPARISON_HELP)
        }
        UncheckedSubject::Shims => {
            Finding::new(guard, format!("the calls that were refused cannot be read: {cause}"))
        }
        UncheckedSubject::StandIn(tool) => {
            Finding::new(guard, format!("the stand-in {tool} session cannot be checked: {cause}"))
                .help("leave `$TRIPLINE_SANDBOX/labs` as it is")
        }
    }
}

/// A JVM takes its home from the account database, so the usual advice to use `$HOME` would not help.
fn advice_for_jvm(process: &CommandLine, call: &ForbiddenCall) -> Option<&'static str> {
    let program = process.words.first()?;
    let is_jvm = JVM_LAUNCHERS.iter().any(|name| Path::new(program).ends_with(name));
    let changes_home = matches!(call, ForbiddenCall::Change { zone: Zone::Home, .. });
    if is_jvm && changes_home { Some(JVM_ADVICE) } else { None }
}

fn advice_for_live_session(tool_name: &str) -> String {
    let Some(tool) = sessions::tool_named(tool_name) else { return OWN_SERVER_ADVICE.to_owned() };
    let mut advice = format!("keep the sandbox's {}", tool.isolating_variables);
    let has_labs = Tool::VARIANTS.iter().any(|known| known.name() == tool_name);
    if has_labs {
        advice += &format!(", or use `labs = [\"{tool_name}\"]`");
    }
    advice
}

fn verb(operation: FileOperation) -> &'static str {
    match operation {
        FileOperation::Write => "write to",
        FileOperation::Truncate => "truncate",
        FileOperation::Create | FileOperation::CreateTemporary => "create",
        FileOperation::Remove => "remove",
        FileOperation::Move => "move",
        FileOperation::MoveOnto => "move a file to",
        FileOperation::ChangeMode => "change the mode of",
        FileOperation::ChangeOwner => "change the owner of",
        FileOperation::ChangeTimes => "change the times of",
        FileOperation::ChangeAttributes => "change the attributes of",
        FileOperation::Stage => "change what is staged in",
    }
}

/// The words that follow a path in this zone, and what the test should do instead of changing it.
fn place_and_advice(zone: Zone) -> (&'static str, &'static str) {
    match zone {
        Zone::LiveSocket => (", which a live server needs", "keep sockets under $TMPDIR"),
        Zone::Checkout => (" in the checkout", "work on a copy under $TMPDIR"),
        Zone::Untracked => (" in the checkout", STALE_OUTPUT_ADVICE),
        Zone::Ignored => (", which git ignores and which was there before the run", STALE_OUTPUT_ADVICE),
        Zone::Existing => (", among files that were there before the run", STALE_OUTPUT_ADVICE),
        Zone::Installed => (
            " among your installed packages",
            "if that virtualenv or node_modules is stale output, remove it yourself, and otherwise install under $TMPDIR",
        ),
        Zone::OtherWorkTree => (", which belongs to another work tree", "stay in the test's own checkout"),
        Zone::Repository => (" in your repository", "run git in a repository under $TMPDIR"),
        Zone::Home => (" in your real home", "use $HOME, which is the test's own"),
        Zone::Protected => (", which is under [protect]", "work on a copy under $TMPDIR"),
        Zone::OtherSandboxes => (", among other tests' sandboxes", "stay in $TMPDIR"),
        Zone::Elsewhere => (", outside its sandbox", "write under $TMPDIR"),
    }
}

/// The line of the registry that allows this one path, also if its name holds characters that a glob would read.
pub(super) fn allow_path(key: &str, spelled: &str) -> String {
    allow_line(&[AllowEntry::new(key, glob::escape(spelled))])
}

/// A cause that one path in this list of `allow` cures.
fn cause_at_path(key: &str, spelled: &str, advice: &str) -> FindingCause {
    FindingCause::new(spelled).cured_by(advice, vec![AllowEntry::new(key, glob::escape(spelled))])
}

fn how_to_tolerate(guard: Guard) -> String {
    format!("`unattributed = {{ {guard} = \"warn\" }}` under [protect] makes it a note")
}

/// The help for a daemon. Its family is one of the registry, since only those forbid variables.
fn daemon_help(names: &[String], by: Author) -> String {
    format!(
        "start the daemon before setting the variable, or with `env -u`; \
         if it is meant, add \"!{}\" to `forbid-in-daemons` in [family.{}]",
        names[0], by.family
    )
}
