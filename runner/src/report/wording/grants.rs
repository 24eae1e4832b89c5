//! A policy's grants as `explain` lists them. A path that a variable gives is shown by the variable's name.

use super::Wording;
use super::protection::no_checkout;
use crate::base::paths::lies_in;
use crate::base::text::listed;
use crate::confine::{Enforcement, Hiding};
use crate::guards::checkout::NoCheckout;
use crate::kinds;
use crate::model::{Layer, Network};
use crate::policy::{Access, Grant, Origin, Policy, Target};

/// The words for a place where tests may write, by where they stand in the list.
enum WritablePlace {
    /// Every test has these. They share the first line.
    Usual(String),
    InCheckout(&'static str),
    Other(String),
}

impl Wording<'_> {
    /// The lines that say where a family's tests may write. `unguarded` is why the checkout has no guard, if it has
    /// none.
    pub fn writable(
        &self,
        policy: &Policy,
        granted: Enforcement,
        unguarded: Option<&NoCheckout>,
    ) -> Vec<String> {
        let mut usual = Vec::new();
        let mut in_checkout = Vec::new();
        let mut others = Vec::new();
        if let Some(why) = unguarded {
            in_checkout.push(format!("the `checkout` guard is off: {}", no_checkout(why)));
        }
        for grant in &policy.grants {
            let (list, words) = match self.writable_place(grant, policy, granted) {
                Some(WritablePlace::Usual(words)) => (&mut usual, words),
                Some(WritablePlace::InCheckout(words)) => (&mut in_checkout, words.to_owned()),
                Some(WritablePlace::Other(words)) => (&mut others, words),
                None => continue,
            };
            if !list.contains(&words) {
                list.push(words);
            }
        }
        // The paths come last.
        usual.sort_by_key(|words| words.starts_with('/'));
        [vec![listed(usual)], in_checkout, others].concat()
    }

    /// Returns `None` for a grant that lets nothing be written under these layers.
    fn writable_place(&self, grant: &Grant, policy: &Policy, granted: Enforcement) -> Option<WritablePlace> {
        use WritablePlace::{InCheckout, Other, Usual};
        let folder = grant.path_rule()?.base();
        let place = match (grant.access, &grant.origin) {
            (Access::Connect | Access::Read, _) => return None,
            (Access::WriteOwnSandbox, _) => Usual("its sandbox".to_owned()),
            (Access::Overwrite, _) if folder == "/proc" => Usual("its own processes' settings".to_owned()),
            (Access::Overwrite, _) => Usual("devices".to_owned()),
            (_, Origin::TempFolder) if granted.has_private_tmp(policy) && folder == "/tmp" => {
                Usual("/tmp (private)".to_owned())
            }
            (_, Origin::TempFolder) if granted.observes() => {
                Usual(format!("{} (new files)", folder.display()))
            }
            (_, Origin::TempFolder) => Usual(folder.display().to_string()),
            (_, Origin::ProjectWithoutGit) if granted.observes() => {
                InCheckout("in the project: new files, and known output")
            }
            (_, Origin::ProjectWithoutGit) => InCheckout("in the project: everything"),
            (Access::WriteScratch, _) if relies_on_seatbelt(granted) => {
                InCheckout("in the checkout: all but `.git`; a change that git sees fails the run")
            }
            (Access::WriteScratch, _) => InCheckout(
                "in the checkout: known output, new files that git ignores, and new files that it removes again",
            ),
            (Access::RefreshIndex, _) if relies_on_seatbelt(granted) => return None,
            (Access::RefreshIndex, _) => {
                InCheckout("in the repository: a refresh of the index, which stages nothing")
            }
            (_, Origin::Registry(written) | Origin::CommandLine(written)) => {
                Other(format!("{written} (allowed)"))
            }
            (_, Origin::Coverage(variable)) => Other(format!("the coverage files that {variable} names")),
            (_, Origin::BuildFolder) if !lies_in(folder, &self.registry.root) => {
                Other(kinds::build_folder_names(self.registry).join(" and "))
            }
            _ => Other(format!("{}/", self.path(folder))),
        };
        Some(place)
    }

    /// The secrets that are hidden from a family's tests, after a caveat if there is one.
    pub fn hidden(&self, policy: &Policy, granted: Enforcement) -> Vec<String> {
        let mut lines = match Hiding::of(policy, granted.layers) {
            Hiding::Impossible => vec!["NOT IN FORCE with these layers".to_owned()],
            Hiding::ByObserver => vec!["with the observer's help, which slows every open".to_owned()],
            Hiding::ByKernel => Vec::new(),
        };
        for secret in policy.hidden_secrets() {
            lines.push(self.path(&secret.path));
        }
        lines
    }
}

/// The lines that say which servers a family's tests may connect to.
pub fn reachable(policy: &Policy, granted: Enforcement) -> Vec<String> {
    let usual = match granted.network {
        Network::Guarded if relies_on_seatbelt(granted) => {
            "its own servers, and those that start after the run has"
        }
        Network::Guarded | Network::Host if !granted.observes() => {
            "any server, as the observer is not in force"
        }
        Network::Guarded => "its own servers, and name services",
        Network::Private => "its own servers, on a loopback of its own",
        Network::Host => "its own sockets, and any port",
    };
    let mut lines = vec![usual.to_owned()];
    for grant in policy.exceptions().filter(|grant| grant.access == Access::Connect) {
        match (&grant.origin, &grant.target) {
            (_, Target::Ports(ports)) => lines.push(format!("port {ports} (allowed)")),
            (Origin::Registry(written), Target::Path(_) | Target::AbstractSocket(_) | Target::Host(_)) => {
                lines.push(format!("{written} (allowed)"));
            }
            _ => {}
        }
    }
    lines
}

/// Whether seatbelt's coarser rules apply in place of the observer's.
fn relies_on_seatbelt(granted: Enforcement) -> bool {
    !granted.observes() && granted.layers.contains(Layer::Seatbelt)
}
