//! Findings: who tried what, what became of it, and what to do.

use std::path::Path;

use strum::VariantArray;

use super::protection::session_changes;
use super::{MOST_NAMED, Wording, stand_in};
use crate::base::glob;
use crate::base::text::listed;
use crate::base::text::some_of;
use crate::config::Family;
use crate::model::{
    CommandLine, Delivery, Disturbance, FileChange, FileEvent, FileOperation, ForbiddenCall, Guard,
    NO_FAMILY, Network, Server, Stranger, Tool, UncheckedSubject, Violation, Zone,
};
use crate::report::Finding;
use crate::sessions;

const JVM_LAUNCHERS: &[&str] = &["java", "javac", "javadoc", "jar", "jarsigner", "jshell", "keytool"];
const OWN_SERVER: &str = "start a server of the test's own";
const UNTRACED: &str = "only a change that the observer would have seen can be told from yours; \
    `unattributed = \"warn\"` under [protect] makes it a note";
const PROBED: &str = "run its probe to see what it prints now; a probe cannot tell a test's change from yours, and \
    `unattributed = \"warn\"` under [protect] makes it a note";
const UNCOMPARED: &str = "tripline cannot show that nothing changed; mend that, and run again";

/// Whose violation it is. One that a comparison found may be nobody's.
#[derive(Clone, Copy, Default)]
pub(super) struct Author<'a> {
    pub test: &'a str,
    pub family: &'a str,
}

/// A call in words: as in "tried to ...", what to do instead, and the registry line that would allow it.
struct CallWords {
    attempt: String,
    advice: String,
    allowing: String,
}

impl Wording<'_> {
    pub(super) fn finding(&self, violation: &Violation, by: Author) -> Finding {
        let finding = |detail: String| Finding::new(violation.guard(), detail);
        match violation {
            Violation::BlockedCall { by: process, call, count } => {
                let CallWords { attempt, advice, mut allowing } = self.call(call);
                let is_private = |it: &Family| it.name == by.family && it.network == Network::Private;
                if call.guard() == Guard::Network && self.registry.families.iter().any(is_private) {
                    allowing += " and `network = \"guarded\"`";
                }
                let advice = self.advice_for_jvm(process, call).unwrap_or(advice);
                let detail = format!("{} tried to {attempt}; blocked", self.command(process));
                Finding { blocked: true, count: *count, ..finding(detail).help(advise(&advice, &allowing, by)) }
            }
            Violation::Litter(files) => {
                let names = some_of(files.iter().map(|file| self.path(file)), MOST_NAMED);
                let advice = "write under $TMPDIR, remove the file again, or add it to .gitignore";
                finding(format!("left {names} in the checkout, where git does not ignore it; not removed"))
                    .help(advise(advice, &self.allow_files(files.iter().map(|file| &**file)), by))
            }
            Violation::Leak(processes) => finding(self.leak(processes)).help(advise(
                "stop it, and wait for it, before the test ends",
                "`leaks = \"warn\"`",
                by,
            )),
            Violation::Daemon { program, names, count } => {
                Finding { count: *count, ..finding(self.daemon(program, names)).help(daemon_help(names, by)) }
            }
            Violation::StandInAsked { tool, request, count } => {
                Finding { count: *count, ..finding(self.stray_request(*tool, request)).help(stand_in::advice(*tool)) }
            }
            Violation::StandInReached { tool, event } => finding(self.stand_in_change(*tool, event)).help(stand_in::advice(*tool)),
            Violation::FilesChanged { changes, .. } => {
                let allowing = self.allow_files(changes.iter().map(|change| &*change.path));
                finding(format!("{} during the run; not undone", self.file_changes(changes)))
                    .help(format!("{UNTRACED}; if a test is meant to, add {allowing}"))
            }
            Violation::SessionChanged(comparison) => {
                let what = format!("{}: {}", comparison.tool, session_changes(&self.without_values(comparison)));
                if comparison.is_unreadable() {
                    finding(format!("no comparison could be made: {what}")).help(UNCOMPARED)
                } else {
                    let is_declared = sessions::tool_named(&comparison.tool).is_none();
                    finding(what).help(if is_declared { PROBED } else { UNTRACED }) }
            }
            Violation::Unchecked { subject, cause } => {
                let cause = self.hide(cause);
                match subject {
                    UncheckedSubject::Litter => {
                        finding(format!("what the test left in the checkout could not be checked: {cause}"))
                    }
                    UncheckedSubject::Checkout => finding(format!("no comparison could be made: {cause}")).help(UNCOMPARED),
                    UncheckedSubject::Shims => finding(format!("the calls that were refused cannot be read: {cause}")),
                    UncheckedSubject::StandIn(tool) => {
                        finding(format!("the stand-in {tool} session cannot be checked: {cause}"))
                            .help("leave `$TRIPLINE_SANDBOX/labs` as it is")
                    }
                }
            }
            Violation::LabsUnchecked(failure) => {
                finding(format!("the stand-in session could not be checked: {}", self.lab_failure(failure)))
            }
            Violation::MissingTrip(guard) => {
                finding(format!("{} was expected to trip `{guard}`, which stayed silent", by.test)).help(
                    "if only the observer can see what it does, add `requires = [\"layer:observer\"]` to its family",
                )
            }
        }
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

    fn daemon(&self, program: &str, names: &[String]) -> String {
        format!(
            "the daemon `{}` started with {} in its environment, and hands that to all it starts; noticed",
            self.hide(program),
            listed(names)
        )
    }

    /// A JVM takes its home from the account database, whatever HOME says.
    fn advice_for_jvm(&self, process: &CommandLine, call: &ForbiddenCall) -> Option<String> {
        let program = process.words.first()?;
        let is_jvm = JVM_LAUNCHERS.iter().any(|name| Path::new(program).ends_with(name));
        (is_jvm && matches!(call, ForbiddenCall::Change { zone: Zone::Home, .. })).then(|| {
            "a JVM ignores $HOME; `env.set = { JAVA_TOOL_OPTIONS = \"-Duser.home=${HOME}\" }` gives it the test's".to_owned()
        })
    }

    fn call(&self, call: &ForbiddenCall) -> CallWords {
        match call {
            ForbiddenCall::Change { operation, path, zone } => {
                let (spelled, (place, advice)) = (self.path(path), place_and_advice(*zone));
                CallWords {
                    attempt: format!("{} {spelled}{place}", verb(*operation)),
                    advice: advice.to_owned(),
                    allowing: allow_path(
                        if *zone == Zone::LiveSocket { "sockets" } else { "write" },
                        &spelled,
                    ),
                }
            }
            ForbiddenCall::Connect(server) => self.connection(server),
            ForbiddenCall::Disturb { how, whom } => CallWords {
                attempt: self.disturbance(*how, whom),
                advice: match how {
                    Disturbance::Signal(_) | Disturbance::SignalOnInput | Disturbance::Attach => "signal",
                    Disturbance::Reschedule | Disturbance::Limit | Disturbance::Alter => "change",
                }
                .to_owned()
                    + " only processes that the test started, by their ids",
                allowing: "`layers = { namespaces = false, landlock = false, observer = false }`".to_owned(),
            },
        }
    }

    fn connection(&self, server: &Server) -> CallWords {
        let to_socket = |spelled: String, what: &str| CallWords {
            attempt: format!("connect to {spelled}, {what} that is not its own"),
            advice: OWN_SERVER.to_owned(),
            allowing: allow_path("sockets", &spelled),
        };
        match server {
            Server::LiveSession { tool, socket } => CallWords {
                attempt: format!("connect to your live {tool} session ({})", self.path(socket)),
                advice: sessions::tool_named(tool).map_or(OWN_SERVER.to_owned(), |it| {
                    let has_labs = Tool::VARIANTS.iter().any(|known| known.name() == tool);
                    let labs =
                        if has_labs { format!(", or use `labs = [\"{tool}\"]`") } else { String::new() };
                    format!("keep the sandbox's {}{labs}", it.isolating_variables)
                }),
                allowing: allow_path("sockets", &self.path(socket)),
            },
            Server::Socket(path) => to_socket(self.path(path), "a socket"),
            Server::AbstractSocket(name) => to_socket(self.hide(name), "an abstract socket"),
            Server::Port(address) => CallWords {
                allowing: format!("`allow = {{ ports = [{}] }}`", self.hide(address.port().to_string())),
                ..to_socket(self.hide(address.to_string()), "a server")
            },
            Server::Remote { host, address, by } => {
                let spelled = self.hide(host.to_string());
                let address =
                    address.map(|it| format!(" ({})", self.hide(it.to_string()))).unwrap_or_default();
                let is_local = *by == Delivery::ThroughProxy && host.host.is_loopback();
                CallWords {
                    attempt: match by {
                        Delivery::Connection => format!("connect to the remote host {spelled}{address}"),
                        Delivery::Datagram => format!("send to the remote host {spelled}{address}"),
                        Delivery::ThroughProxy => format!("reach {spelled} through your proxy"),
                        Delivery::AsProxy => format!("connect to your proxy ({spelled})"),
                    },
                    advice: if is_local {
                        "add that host to no_proxy"
                    } else {
                        "use a mock of the test's own"
                    }
                    .to_owned(),
                    allowing: format!("`allow = {{ hosts = [\"{spelled}\"] }}`"),
                }
            }
        }
    }

    fn disturbance(&self, how: Disturbance, whom: &Stranger) -> String {
        let whom = match whom {
            Stranger::Everyone => "every process".to_owned(),
            Stranger::Worker => "its parent, which is tripline".to_owned(),
            Stranger::Named(name) => format!("`{}`, a process that is not its own", self.hide(name)),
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

    /// The line for the first of them.
    fn allow_files<'p>(&self, mut files: impl Iterator<Item = &'p Path>) -> String {
        allow_path("write", &files.next().map(|file| self.path(file)).unwrap_or_default())
    }
}

fn verb(operation: FileOperation) -> &'static str {
    match operation {
        FileOperation::Write => "write to",
        FileOperation::Truncate => "truncate",
        FileOperation::Create => "create",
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

fn place_and_advice(zone: Zone) -> (&'static str, &'static str) {
    match zone {
        Zone::LiveSocket => (", which a live server needs", "keep sockets under $TMPDIR"),
        Zone::Checkout => (" in the checkout", "work on a copy under $TMPDIR"),
        Zone::Repository => (" in your repository", "run git in a repository under $TMPDIR"),
        Zone::Home => (" in your real home", "use $HOME, which is the test's own"),
        Zone::Protected => (", which is under [protect]", "work on a copy under $TMPDIR"),
        Zone::OtherSandboxes => (", among other tests' sandboxes", "stay in $TMPDIR"),
        Zone::Elsewhere => (", outside its sandbox", "write under $TMPDIR"),
    }
}

/// The registry line that allows this one path, whatever signs its name holds.
pub(super) fn allow_path(key: &str, spelled: &str) -> String {
    format!("`allow = {{ {key} = [{}] }}`", toml::Value::from(glob::escape(spelled)))
}

/// What the test should do, or else the registry line that allows what it did.
fn advise(advice: &str, line: &str, by: Author) -> String {
    match by.family {
        NO_FAMILY => format!("{advice}; if it is meant, use --family with a family that has {line}"),
        family => format!("{advice}; if it is meant, add {line} to [family.{family}]"),
    }
}

/// Only a family of the registry forbids variables.
fn daemon_help(names: &[String], by: Author) -> String {
    format!(
        "start the daemon before setting the variable, or with `env -u`; \
         if it is meant, add \"!{}\" to `forbid-in-daemons` in [family.{}]",
        names[0], by.family
    )
}
