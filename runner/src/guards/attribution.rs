//! Decides whether a test may have made a change that the [comparison](super::watch) found.
//!
//! The comparison sees that something changed, and not who changed it: the user may have saved a file during the run.
//! A change is a violation unless it has an excuse, and this module knows four ways to get one:
//!
//! 1. Every [`Suspect`] has an excuse: its family is allowed to make the change, or its layers rule the change out.
//! 2. The observer saw one suspect write the file, and that suspect's family is allowed to.
//! 3. The file is one that a program rewrites whenever it runs, and that program is running.
//! 4. The change is of a kind that someone in another work tree makes, and no suspect wrote to the repository with git.
//!
//! Start reading at [`attribute`]. The dispatcher owns the list of suspects, and begins it anew after each comparison.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use super::control::{ControlResults, Harm};
use super::watch::Change;
use crate::confine::{Enforcement, Evidence, each_layer, seatbelt};
use crate::model::{
    Backup, ComparedSession, Excuse, FileChange, FileEvent, FileIdentity, Guard, Layer, SessionComparison,
    SessionEvent, UncheckedSubject, Violation,
};
use crate::policy::ownership::FileOwnership;
use crate::policy::{Access, Decision, Policy};

/// The jobs that ran between two comparisons under one policy and one enforcement.
pub struct Suspect<'a> {
    pub policy: &'a Policy,
    pub enforcement: Enforcement,
    pub control: &'a ControlResults,
    pub effects: &'a PossibleEffects,
}

/// What some jobs may have done in spite of the observer.
#[derive(Debug, Clone, Default)]
pub struct PossibleEffects {
    /// The observer could not read one of the jobs' calls, or was lost with its worker.
    pub has_blind_spots: bool,
    /// Files that the jobs could change and that have another name, which may be a guarded one.
    pub linked_files: HashSet<FileIdentity>,
    /// A job was let through to an outside server, which may change anything on its behalf.
    pub reached_outside_server: bool,
    /// The paths at or under which the observer let the jobs write.
    pub written: HashSet<PathBuf>,
    /// Without the observer: a job ran a git command that writes to the repository, or would have done so unseen.
    pub wrote_with_git: bool,
}

/// The changes of one comparison, sorted by what they mean for the run.
#[derive(Debug, Default)]
pub struct Attribution {
    /// A test may have made these changes.
    pub violations: Vec<Violation>,
    /// These comparisons could not be made.
    pub unchecked: Vec<Violation>,
    pub excused: Vec<(Violation, Excuse)>,
    /// Whether one of the violations is of a kind that a neighbour makes.
    pub may_blame_for_neighbour: bool,
}

impl PossibleEffects {
    pub fn add(&mut self, evidence: &Evidence) {
        self.has_blind_spots |= !evidence.reach.blind_spots.is_empty();
        self.linked_files.extend(&evidence.reach.linked_files);
        self.reached_outside_server |= evidence.reach.reached_outside_server;
        for path in evidence.reach.allowed_changes.iter().chain(&evidence.findings.left_in_checkout) {
            self.written.insert(path.to_path_buf());
        }
    }

    fn has_written(&self, change: &FileChange) -> bool {
        change.path.ancestors().any(|path| self.written.contains(path))
    }
}

impl Attribution {
    fn add(&mut self, violation: Violation, excuse: Option<Excuse>) {
        match excuse {
            Some(excuse) => self.excused.push((violation, excuse)),
            None => self.violations.push(violation),
        }
    }
}

/// Sorts the changes into violations and excused changes. Files with the same guard and excuse are reported together.
pub fn attribute(changes: Vec<Change>, suspects: &[Suspect], ownership: &FileOwnership) -> Attribution {
    let mut attribution = Attribution::default();
    let mut files: BTreeMap<(Guard, Option<Excuse>), Vec<FileChange>> = BTreeMap::new();
    for change in changes {
        match change {
            Change::CheckoutUnreadable(cause) => {
                attribution
                    .unchecked
                    .push(Violation::Unchecked { subject: UncheckedSubject::Checkout, cause });
            }
            Change::Session(comparison) if comparison.is_unreadable() => {
                attribution.unchecked.push(Violation::SessionChanged(comparison));
            }
            Change::Session(SessionComparison { tool, sessions }) => {
                for session in sessions.into_iter().filter(|session| session.event.is_change()) {
                    let excuse = excuse_for_session(&session, suspects);
                    tracing::debug!(%tool, ?excuse, "a session changed");
                    let comparison = SessionComparison { tool: tool.clone(), sessions: vec![session] };
                    attribution.add(Violation::SessionChanged(comparison), excuse);
                }
            }
            Change::RewrittenByProgram(program, change) => {
                let excuse = excuse_for_file(Guard::Home, &change, suspects, ownership)
                    .unwrap_or(Excuse::ProgramIsRunning(program));
                files.entry((Guard::Home, Some(excuse))).or_default().push(change);
            }
            Change::LikeANeighbours(change) => {
                let excuse = excuse_for_file(Guard::Checkout, &change, suspects, ownership).or_else(|| {
                    weakest_excuse(suspects, |suspect| suspect.excuse_by_neighbour(&change, ownership))
                });
                attribution.may_blame_for_neighbour |= excuse.is_none();
                files.entry((Guard::Checkout, excuse)).or_default().push(change);
            }
            Change::File(guard, change) => {
                let excuse = excuse_for_file(guard, &change, suspects, ownership);
                files.entry((guard, excuse)).or_default().push(change);
            }
        }
    }
    for ((guard, excuse), changes) in files {
        tracing::debug!(?guard, ?excuse, files = changes.len(), "files changed");
        // The report lists the run's allowances already, so an allowed change of a file needs no note.
        if excuse != Some(Excuse::Allowed) {
            attribution.add(Violation::FilesChanged { guard, changes, backup: Backup::default() }, excuse);
        }
    }
    attribution
}

fn excuse_for_file(
    guard: Guard,
    change: &FileChange,
    suspects: &[Suspect],
    ownership: &FileOwnership,
) -> Option<Excuse> {
    let excuse_of = |suspect: &Suspect| suspect.excuse_for_file(guard, change, ownership);
    for suspect in suspects {
        if suspect.effects.has_written(change) && excuse_of(suspect) == Some(Excuse::Allowed) {
            return Some(Excuse::Allowed);
        }
    }
    weakest_excuse(suspects, excuse_of)
}

fn excuse_for_session(session: &ComparedSession, suspects: &[Suspect]) -> Option<Excuse> {
    // A declared session's probe may read anything, such as a file in /tmp, so no layer rules out a change of its
    // output.
    let is_probe_output = matches!(session.event, SessionEvent::OtherOutput { .. });
    if is_probe_output && !suspects.iter().any(|suspect| suspect.may_reach(session)) {
        return None;
    }
    weakest_excuse(suspects, |suspect| suspect.excuse_for_session(session))
}

/// The weakest of the suspects' excuses, or `None` if one suspect has no excuse.
fn weakest_excuse(suspects: &[Suspect], excuse_of: impl Fn(&Suspect) -> Option<Excuse>) -> Option<Excuse> {
    let mut weakest = Excuse::RuledOutByLayers;
    for suspect in suspects {
        weakest = weakest.max(excuse_of(suspect)?);
    }
    Some(weakest)
}

impl Suspect<'_> {
    fn may_reach(&self, session: &ComparedSession) -> bool {
        session.sockets.iter().any(|socket| self.policy.grant_for_socket(socket).is_some())
    }

    fn excuse_for_session(&self, session: &ComparedSession) -> Option<Excuse> {
        if self.may_reach(session) {
            return Some(Excuse::Allowed);
        }
        // A signal could end the server or one of its panes.
        let is_closed_by_seatbelt =
            [Guard::Home, Guard::Session, Guard::Signal].into_iter().all(|guard| self.seatbelt_stops(guard))
                && seatbelt::ruling::rules_out_contact(&session.sockets, self.policy);
        (self.saw_every_call() || is_closed_by_seatbelt).then(|| self.excuse_when_ruled_out())
    }

    /// What seatbelt stops is known only from this run's control.
    fn seatbelt_stops(&self, guard: Guard) -> bool {
        self.enforcement.layers.contains(Layer::Seatbelt)
            && self.control.get(&guard).is_some_and(|result| result.harm == Harm::None)
    }

    fn excuse_for_file(
        &self,
        guard: Guard,
        change: &FileChange,
        ownership: &FileOwnership,
    ) -> Option<Excuse> {
        let decision = self.policy.decide_write(&change.path, |top| ownership.status(&change.path, top));
        // A test may clear away the litter of an earlier run.
        if matches!(decision, Decision::Granted(grant) if grant.is_for_checkout())
            && change.event == FileEvent::Removed
            && ownership.history.is_changed_by_this_run(&change.path)
        {
            return Some(Excuse::Allowed);
        }
        // A built-in grant excuses nothing outside the checkout: a variable may have moved a tool's configuration to
        // a temp folder, and that configuration is still the user's.
        if let Decision::Granted(grant) = decision
            && grant.access == Access::Write
            && (grant.origin.is_explicit() || guard == Guard::Checkout)
        {
            return Some(Excuse::Allowed);
        }
        // The observer cannot rule out a change that it may have missed or has let through.
        let mut trusted = self.enforcement.layers;
        if !self.saw_every_call()
            || self.effects.has_written(change)
            || change.identity.is_some_and(|file| self.effects.linked_files.contains(&file))
        {
            trusted.remove(Layer::Observer);
        }
        // The control of `home` is the one that tries to write where the profile forbids it.
        if !self.seatbelt_stops(Guard::Home) {
            trusted.remove(Layer::Seatbelt);
        }
        let is_ruled_out = each_layer(trusted)
            .any(|layer| layer.rules_out(change, decision, self.policy, self.enforcement.layers));
        is_ruled_out.then(|| self.excuse_when_ruled_out())
    }

    fn excuse_by_neighbour(&self, change: &FileChange, ownership: &FileOwnership) -> Option<Excuse> {
        // Under the observer, git reports nothing.
        let was_unseen = self.enforcement.observes() && self.effects.has_blind_spots;
        let may_have_done_it = was_unseen || self.effects.wrote_with_git || self.effects.has_written(change);
        self.excuse_for_file(Guard::Checkout, change, ownership)
            .or((!may_have_done_it).then_some(Excuse::Neighbour))
    }

    fn saw_every_call(&self) -> bool {
        self.enforcement.observes() && !self.effects.has_blind_spots
    }

    /// The excuse for a change that no call of these jobs made.
    fn excuse_when_ruled_out(&self) -> Excuse {
        if self.saw_every_call() && !self.effects.reached_outside_server {
            Excuse::RuledOutByLayers
        } else {
            Excuse::OnlyThroughServer
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use crate::model::Excuse::{Allowed, OnlyThroughServer, RuledOutByLayers};
    use crate::model::Layers;
    use crate::policy::ownership::CheckoutList;
    use crate::policy::samples::{allowing, policy};
    use crate::policy::{Checkout, Grant, Origin, PathRule};

    /// Each suspect is its layers, by their first letters, and then any of: `allowed`, `blind`, `link`, `server`,
    /// `wrote`.
    fn excuse(suspects: &[&str], name: &str, event: FileEvent, has_other_names: bool) -> Option<Excuse> {
        let scratch = tempfile::tempdir().unwrap();
        let home = scratch.path().canonicalize().unwrap().join("home");
        std::fs::create_dir_all(home.join("app/.git")).unwrap();
        let (path, identity) = (home.join(name), FileIdentity::from(&home.metadata().unwrap()));
        let mut plain = policy(home.to_str().unwrap());
        plain.grants.retain(|grant| grant.path_rule().is_some_and(|rule| rule.base().starts_with(&home)));
        let checkout =
            Checkout { list_file: scratch.path().join("list").into(), ..plain.checkout.clone().unwrap() };
        CheckoutList::write(&checkout, ["tracked".as_ref()].into_iter(), [].iter(), [].iter()).unwrap();
        let open = allowing(plain.clone(), path.to_str().unwrap());

        let effects = suspects.iter().map(|words| PossibleEffects {
            has_blind_spots: words.contains("blind"),
            linked_files: HashSet::from_iter(words.contains("link").then_some(identity)),
            reached_outside_server: words.contains("server"),
            written: HashSet::from_iter(words.contains("wrote").then(|| path.clone())),
            wrote_with_git: false,
        });
        let effects: Vec<PossibleEffects> = effects.collect();
        let control = &ControlResults::new();
        let suspects = suspects.iter().zip(&effects).map(|(words, effects)| {
            let letters = words.split(' ').next().unwrap();
            let layers = Layer::USUAL.iter().filter(|layer| letters.contains(&layer.name()[..1])).collect();
            let policy = if words.contains("allowed") { &open } else { &plain };
            Suspect { policy, enforcement: Enforcement::of(layers), control, effects }
        });
        let guard = if name.starts_with("app/") { Guard::Checkout } else { Guard::Home };
        let change = FileChange {
            path: path.into(),
            event,
            was_written: true,
            identity: Some(identity),
            has_other_names,
        };
        let ownership = FileOwnership::new(Some(&checkout), &plain.history);
        let found = attribute(vec![Change::File(guard, change)], &Vec::from_iter(suspects), &ownership);
        found.violations.is_empty().then(|| found.excused.first().map_or(Allowed, |(_, excuse)| *excuse))
    }

    #[test]
    fn a_family_that_may_use_one_session_is_not_excused_for_another() {
        let mut policy = policy("/no/home");
        policy.grants.push(Grant::on_path(
            Access::Connect,
            PathRule::exactly("/no/work".as_ref()),
            Origin::Registry(String::new()),
        ));
        let stopped = |name: &str| ComparedSession {
            label: name.into(),
            sockets: vec![name.into()],
            event: SessionEvent::Stopped,
        };
        let of = |sessions| SessionComparison { tool: "tmux".into(), sessions };
        let suspect = Suspect {
            policy: &policy,
            enforcement: Enforcement::of(Layers::EMPTY),
            control: &ControlResults::new(),
            effects: &PossibleEffects::default(),
        };
        let change = Change::Session(of(vec![stopped("/no/work"), stopped("/no/default")]));
        let found = attribute(vec![change], &[suspect], &FileOwnership::of(&policy));
        assert_eq!(found.violations, [Violation::SessionChanged(of(vec![stopped("/no/default")]))]);
        assert_eq!(found.excused, [(Violation::SessionChanged(of(vec![stopped("/no/work")])), Allowed)]);
    }

    #[test]
    fn a_change_is_excused_only_where_that_follows() {
        use FileEvent::{Changed, Created};
        for (suspects, name, event, has_other_names, expected) in [
            (&["o"][..], ".zshrc", Changed, false, Some(RuledOutByLayers)),
            (&["o"], "app/tracked", Changed, true, Some(RuledOutByLayers)),
            (&["o"], "app/new", Created, false, Some(RuledOutByLayers)),
            (&["o"], "app/new", Changed, false, None),
            (&["o"], "app/core.12", Created, false, None),
            (&["o link"], "app/tracked", Changed, false, None),
            (&["nlo link"], ".zshrc", Changed, true, None),
            (&["o blind"], ".zshrc", Changed, false, None),
            (&["o server"], ".zshrc", Changed, false, Some(OnlyThroughServer)),
            (&["lo blind"], ".zshrc", Changed, false, Some(OnlyThroughServer)),
            (&["n"], ".zshrc", Changed, false, Some(OnlyThroughServer)),
            (&["nl"], ".zshrc", Changed, true, None),
            (&["nl"], "app/tracked", Changed, false, None),
            (&["o", "-"], ".zshrc", Changed, false, None),
            (&["- allowed"], ".zshrc", Changed, false, Some(Allowed)),
            (&["- allowed", "o"], ".zshrc", Changed, false, Some(Allowed)),
            (&["o allowed", "-"], ".zshrc", Changed, false, None),
            (&["o allowed wrote", "o blind"], "app/tracked", Changed, false, Some(Allowed)),
            (&["o wrote"], "app/new", Created, false, None),
            (&["-"], "app/target/x", Created, false, Some(Allowed)),
        ] {
            assert_eq!(excuse(suspects, name, event, has_other_names), expected, "{suspects:?} on {name}");
        }
    }
}
