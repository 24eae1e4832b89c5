//! Where a layer cannot avoid a side effect, a failure that shows its signs points at the line that turns it off.

use std::path::Path;

use crate::confine::Enforcement;
use crate::model::Layer::{Landlock, Namespaces, Observer};
use crate::model::{Layer, Layers, Mechanism, Network, SideEffect, TestNote};
use crate::policy::Policy;

/// What the output says, the layers that can be the cause, and how.
const SIGNS: &[(&[&str], &[Layer], SideEffect)] = &[
    (
        &[
            "no new privileges",
            "effective uid is not 0",
            "must be setuid",
            "must be owned by uid 0",
            "must be suid",
        ],
        &[Namespaces, Landlock, Observer],
        SideEffect::NoSetuid,
    ),
    (
        &["mount: ", "unshare: ", "bwrap: ", "fusermount", "pivot_root", "Failed to mount"],
        &[Landlock],
        SideEffect::NoMounts,
    ),
    (
        &[
            "Bad owner or permissions",
            "bad ownership",
            "must be owned by root",
            "65534",
            "nogroup",
            "changing group",
            "changing ownership",
        ],
        &[Namespaces],
        SideEffect::OwnersUnmapped,
    ),
    (&["Invalid cross-device link", "EXDEV"], &[Namespaces, Landlock], SideEffect::NoLinksAcrossFolders),
    (&["Device or resource busy", "SECCOMP_FILTER_FLAG_NEW_LISTENER"], &[Observer], SideEffect::OneListener),
];

/// Signs that the observer explains itself, by a finding.
const UNNAMED_SIGNS: &[(&[&str], &[Layer], SideEffect)] = &[
    (&["Read-only file system"], &[Namespaces], SideEffect::ReadOnlyHome),
    (&["Permission denied", "Operation not permitted"], &[Landlock], SideEffect::LandlockRefusal),
];

/// `refusals` are those that the observer made without a finding.
pub fn for_failure(
    output: &str,
    refusals: Vec<SideEffect>,
    was_interrupted: bool,
    enforcement: Enforcement,
    policy: &Policy,
) -> Vec<TestNote> {
    let says = |signs: &[&str]| signs.iter().any(|sign| output.contains(sign));
    let unnamed = if enforcement.observes() { &[] } else { UNNAMED_SIGNS };
    let shown = SIGNS.iter().chain(unnamed).filter(|(signs, ..)| says(signs));
    let mut causes: Vec<(SideEffect, &[Layer])> =
        shown.map(|(_, layers, effect)| (effect.clone(), *layers)).collect();
    causes.extend(refusals.into_iter().map(|effect| (effect, &[Observer][..])));
    if let Some(hidden) = hidden_in_tmp(output, policy, enforcement.layers) {
        causes.push((SideEffect::HiddenInTmp(hidden.into()), &[Namespaces]));
    }
    // The output of `exec` is not captured.
    if was_interrupted && (says(INTERRUPTED) || output.is_empty()) {
        causes.push((SideEffect::InterruptedCall, &[Observer]));
    }
    if enforcement.mechanism == Mechanism::Ptrace && says(&["ptrace", "PTRACE", "LeakSanitizer"]) {
        causes.push((SideEffect::NoDebugger, &[Observer]));
    }

    let in_force = causes
        .into_iter()
        .map(|(effect, layers)| (effect, Layers::from_iter(layers.iter().copied()) & enforcement.layers));
    let mut hints: Vec<TestNote> = in_force
        .filter(|(_, layers)| !layers.is_empty())
        .map(|(effect, layers)| TestNote::SideEffect { effect, layers })
        .collect();
    if enforcement.network == Network::Private
        && says(&["Network is unreachable", "Temporary failure in name resolution"])
    {
        hints.push(TestNote::PrivateNetwork);
    }
    hints
}

/// How programs spell EINTR.
pub const INTERRUPTED: &[&str] =
    &["Interrupted system call", "InterruptedError", "EINTR", "interrupted system call"];

/// An entry of the real `/tmp` that the output names, and that the test could not see.
fn hidden_in_tmp<'a>(output: &'a str, policy: &Policy, layers: Layers) -> Option<&'a str> {
    let shown = policy.shown_in_tmp(layers)?;
    let mentioned = output.match_indices("/tmp/").map(|(at, prefix)| {
        let name =
            output[at + prefix.len()..].split(|c: char| !c.is_alphanumeric() && !"._-".contains(c)).next();
        &output[at..at + prefix.len() + name.unwrap_or_default().len()]
    });
    let is_hidden =
        |path: &Path| path != "/tmp/" && path.exists() && !shown.iter().any(|entry| **entry == *path);
    mentioned.take(100).find(|path| is_hidden(Path::new(path)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hint_names_only_layers_that_were_in_force() {
        let output = "sudo: The \"no new privileges\" flag is set";
        let hints =
            |layers| for_failure(output, Vec::new(), false, Enforcement::of(layers), &Policy::default());
        let layers = Landlock | Observer;
        assert_eq!(hints(layers), [TestNote::SideEffect { effect: SideEffect::NoSetuid, layers }]);
        assert!(hints(Layers::EMPTY).is_empty());
    }
}
