//! A policy's grants as `explain` lists them. A path that a variable gives is shown by the variable's name.

use super::Wording;
use super::protection::no_checkout;
use crate::base::paths::lies_in;
use crate::base::text::listed;
use crate::confine::{Enforcement, Hiding};
use crate::guards::checkout::NoCheckout;
use crate::kinds;
use crate::model::{Layer, Network};
use crate::policy::{Access, Origin, Policy, Target};

impl Wording<'_> {
    pub fn writable(
        &self,
        policy: &Policy,
        granted: Enforcement,
        unguarded: Option<&NoCheckout>,
    ) -> Vec<String> {
        let (mut usual, mut in_checkout, mut others) = (Vec::new(), Vec::new(), Vec::new());
        in_checkout.extend(unguarded.map(|why| format!("the checkout is not guarded: {}", no_checkout(why))));
        let is_by_seatbelt = !granted.observes() && granted.layers.contains(Layer::Seatbelt);
        for grant in &policy.grants {
            let Some(folder) = grant.path_rule().map(|rule| rule.base()) else { continue };
            let (list, words) = match (grant.access, &grant.origin) {
                (Access::Connect | Access::Read, _) => continue,
                (Access::WriteOwnSandbox, _) => (&mut usual, "its sandbox".to_owned()),
                (Access::Overwrite, _) if folder == "/proc" => {
                    (&mut usual, "its own processes' settings".to_owned())
                }
                (Access::Overwrite, _) => (&mut usual, "devices".to_owned()),
                (Access::WriteScratch, _) if is_by_seatbelt => (
                    &mut in_checkout,
                    "in the checkout: all but `.git`; a change that git sees fails the run".to_owned(),
                ),
                (Access::RefreshIndex, _) if is_by_seatbelt => continue,
                (Access::WriteScratch, _) => (
                    &mut in_checkout,
                    "in the checkout: ignored files that are not set-up, and new files that it removes again"
                        .to_owned(),
                ),
                (Access::RefreshIndex, _) => (
                    &mut in_checkout,
                    "in the repository: a refresh of the index, which stages nothing".to_owned(),
                ),
                (_, Origin::TempFolder) if granted.has_private_tmp(policy) && folder == "/tmp" => {
                    (&mut usual, "/tmp (private)".to_owned())
                }
                (_, Origin::TempFolder) => (&mut usual, folder.display().to_string()),
                (_, Origin::Registry(written) | Origin::CommandLine(written)) => {
                    (&mut others, format!("{written} (allowed)"))
                }
                (_, Origin::Coverage(variable)) => {
                    (&mut others, format!("the coverage files that {variable} names"))
                }
                (_, Origin::BuildFolder) if !lies_in(folder, &self.registry.root) => {
                    (&mut others, kinds::build_folder_names(self.registry).join(" and "))
                }
                _ => (&mut others, format!("{}/", self.path(folder))),
            };
            if !list.contains(&words) {
                list.push(words);
            }
        }
        // The paths come last.
        usual.sort_by_key(|words| words.starts_with('/'));
        [vec![listed(usual)], in_checkout, others].concat()
    }

    pub fn hidden(&self, policy: &Policy, granted: Enforcement) -> Vec<String> {
        let paths = policy.hidden_secrets().iter().map(|secret| self.path(&secret.path));
        let caveat = match Hiding::of(policy, granted.layers) {
            Hiding::Impossible => Some("NOT IN FORCE with these layers"),
            Hiding::ByObserver => Some("with the observer's help, which slows every open"),
            Hiding::ByKernel => None,
        };
        caveat.map(str::to_owned).into_iter().chain(paths).collect()
    }
}

pub fn reachable(policy: &Policy, granted: Enforcement) -> Vec<String> {
    let usual = match granted.network {
        Network::Guarded if !granted.observes() && granted.layers.contains(Layer::Seatbelt) => {
            "its own servers, and those that start after the run has"
        }
        Network::Guarded | Network::Host if !granted.observes() => {
            "any server, as the observer is not in force"
        }
        Network::Guarded => "its own servers, and name services",
        Network::Private => "its own servers, on a loopback of its own",
        Network::Host => "its own sockets, and any port",
    };
    let connections = policy.exceptions().filter(|grant| grant.access == Access::Connect);
    let exceptions = connections.filter_map(|grant| match (&grant.origin, &grant.target) {
        (_, Target::Ports(ports)) => Some(format!("port {ports} (allowed)")),
        (Origin::Registry(written), Target::Path(_) | Target::AbstractSocket(_) | Target::Host(_)) => {
            Some(format!("{written} (allowed)"))
        }
        _ => None,
    });
    [usual.to_owned()].into_iter().chain(exceptions).collect()
}
