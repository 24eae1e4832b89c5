//! Decides what to ask of Cargo, and runs nothing.
//!
//! Families that agree on manifest, profile and features share one [`BuildPlan`]. The plan says which targets are
//! needed and spells the flags for them. `compile` carries it out.

use std::path::Path;

use cargo_metadata::{Metadata, Package, Target};

use super::keys::CargoSettings;
use super::selection::CargoSelection;
use super::suite::SuiteIdentity;
use super::{directories, suite, targets};
use crate::kinds::{BuildOptions, OwnershipCheck};
use crate::model::FamilyId;

/// One build, for the families that can share it.
pub struct BuildPlan<'a> {
    /// The wanted families of this build. There is at least one.
    pub wanted: Vec<&'a CargoSelection<'a>>,
    /// Every Cargo family of the registry.
    all: &'a [CargoSelection<'a>],
    pub options: &'a BuildOptions,
    /// Whether to build the targets that no family takes too, so that the ownership check can name their tests.
    builds_untaken_targets: bool,
    /// The name for a directory of this build's own, if an earlier build with other features uses the same profile's
    /// directory. It is the name of the first family with these settings.
    pub own_directory_name: Option<&'a str>,
}

/// A plan for each group of families that can share a build, if one of the group is wanted.
pub fn plans<'a>(
    all: &'a [CargoSelection<'a>],
    wanted: &[FamilyId],
    options: &'a BuildOptions,
) -> Vec<BuildPlan<'a>> {
    let mut groups: Vec<Vec<&CargoSelection>> = Vec::new();
    for selection in all {
        match groups.iter_mut().find(|group| can_share(group[0], selection)) {
            Some(group) => group.push(selection),
            None => groups.push(vec![selection]),
        }
    }
    // Default features come first: they are the likeliest to build everywhere, and to be built already.
    groups.sort_by_key(|group| !has_default_features(group[0].settings));

    let mut plans = Vec::new();
    for (index, group) in groups.iter().enumerate() {
        let wanted: Vec<_> =
            group.iter().copied().filter(|selection| wanted.contains(&selection.id)).collect();
        if wanted.is_empty() {
            continue;
        }
        let first = group[0];
        // Unwanted groups count too, so that a family builds in the same directory whichever families are wanted.
        let earlier: Vec<&CargoSelection> = groups[..index]
            .iter()
            .map(|group| group[0])
            .filter(|other| other.manifest == first.manifest)
            .collect();
        let shares_directory = earlier.iter().any(|other| profile(other, options) == profile(first, options));
        plans.push(BuildPlan {
            wanted,
            all,
            options,
            builds_untaken_targets: options.ownership_check != OwnershipCheck::Off
                && earlier.is_empty()
                && !group.iter().any(|selection| selection.takes_default_targets()),
            own_directory_name: shares_directory.then_some(first.family.name.as_str()),
        });
    }
    plans
}

fn can_share(first: &CargoSelection, second: &CargoSelection) -> bool {
    first.manifest == second.manifest
        && first.settings.profile == second.settings.profile
        && first.settings.features == second.settings.features
        && first.settings.all_features == second.settings.all_features
        && first.settings.no_default_features == second.settings.no_default_features
}

fn has_default_features(settings: &CargoSettings) -> bool {
    settings.features.is_empty() && !settings.all_features && !settings.no_default_features
}

/// The profile to build with. The command line overrides the family's.
fn profile<'a>(selection: &'a CargoSelection, options: &'a BuildOptions) -> Option<&'a str> {
    let given = options.cargo_profile.as_deref().or(options.release.then_some("release"));
    given.or(selection.settings.profile.as_deref())
}

impl BuildPlan<'_> {
    pub fn folder(&self) -> &Path {
        let manifest = &self.wanted[0].manifest;
        manifest.parent().unwrap_or(manifest)
    }

    /// Whether the build's flags are known without Cargo's metadata, so that both can run side by side.
    pub fn is_known_without_metadata(&self) -> bool {
        self.builds_all_packages() && self.options.targets.is_empty()
    }

    /// Whether Cargo is given the whole workspace. The features of dependencies are then those of a whole run.
    pub fn builds_all_packages(&self) -> bool {
        self.options.packages.is_empty()
            && self.own_directory_name.is_none()
            && self.wanted.iter().any(|selection| selection.takes_default_targets())
    }

    /// Makes the plan build only what its families take. Returns whether that is a change.
    pub fn drop_untaken_targets(&mut self) -> bool {
        std::mem::take(&mut self.builds_untaken_targets)
    }

    fn is_package_chosen(&self, package: &str) -> bool {
        let named = &self.options.packages;
        named.is_empty() || named.iter().any(|name| name == package)
    }

    /// The targets of the packages that `-p` lets through, as the `targets` key spells them.
    pub fn known_targets(&self, metadata: &Metadata) -> Vec<String> {
        let mut known = Vec::new();
        for package in metadata.packages.iter().filter(|package| self.is_package_chosen(&package.name)) {
            for target in &package.targets {
                match suite::kind(target) {
                    "lib" => known.extend(["lib".to_owned(), "doc".to_owned()]),
                    kind => known.push(format!("{kind}:{}", target.name)),
                }
            }
        }
        known
    }

    fn needs(&self, identity: &SuiteIdentity) -> bool {
        if !self.is_package_chosen(&identity.package)
            || !targets::is_chosen(&self.options.targets, &identity.target)
        {
            return false;
        }
        self.wanted.iter().any(|selection| selection.takes(identity))
            || (self.builds_untaken_targets && self.is_untaken(identity))
    }

    /// Whether `cargo test` would run the suite, though no family takes it or leaves it out on purpose.
    fn is_untaken(&self, identity: &SuiteIdentity) -> bool {
        identity.tested_by_default
            && identity.manifests.contains(&self.wanted[0].manifest)
            && !self.all.iter().any(|selection| selection.takes(identity) || selection.leaves_out(identity))
    }

    /// Whether a family or a flag asks for this needed target by name.
    pub fn asks_by_name(&self, identity: &SuiteIdentity) -> bool {
        !self.options.targets.is_empty()
            || self.wanted.iter().any(|selection| selection.names_targets() && selection.takes(identity))
    }

    /// The flags for features, profile and platform.
    pub fn setting_flags(&self) -> Vec<String> {
        let settings = self.wanted[0].settings;
        let options = self.options;
        let mut flags = Vec::new();
        if settings.all_features || options.all_features {
            flags.push("--all-features".to_owned());
        }
        if settings.no_default_features || options.no_default_features {
            flags.push("--no-default-features".to_owned());
        }
        if options.locked {
            flags.push("--locked".to_owned());
        }
        if options.offline {
            flags.push("--offline".to_owned());
        }
        for names in settings.features.iter().chain(&options.features) {
            flags.push(format!("--features={names}"));
        }
        flags.extend(profile(self.wanted[0], options).map(|name| format!("--profile={name}")));
        flags.extend(options.target.iter().map(|triple| format!("--target={triple}")));
        flags
    }

    /// The flags for every package that the manifest stands for.
    pub fn all_packages(&self) -> Vec<String> {
        if directories::is_workspace(self.folder()) { vec!["--workspace".to_owned()] } else { Vec::new() }
    }

    pub fn needed<'m>(&self, metadata: &'m Metadata) -> NeededTargets<'m> {
        let mut needed = NeededTargets::default();
        for package in &metadata.packages {
            for target in package.targets.iter().filter(|target| !target.is_custom_build()) {
                if self.needs(&SuiteIdentity::of_target(metadata, package, target)) {
                    needed.binaries.push((package, target));
                }
                if target.doctest && self.needs(&SuiteIdentity::of_doctests(metadata, package, target)) {
                    needed.libraries.push((package, target));
                }
            }
        }
        needed
    }

    /// The target flags of each `cargo test --no-run`: first none, for the default targets, and then the
    /// flags that name the other targets. Either build is left out if it is not needed.
    pub fn target_flags(&self, needed: &NeededTargets) -> Vec<Vec<String>> {
        let builds_default_targets = self.options.targets.is_empty()
            && (self.builds_untaken_targets
                || self.wanted.iter().any(|selection| !selection.names_targets()));
        let mut flags = Vec::new();
        for (_, target) in &needed.binaries {
            let is_built_by_default = builds_default_targets && target.test;
            if !is_built_by_default {
                flags.push(target_flag(target));
            }
        }
        flags.sort_unstable();
        flags.dedup();

        let mut builds = Vec::new();
        // Only a build without target flags leaves examples as programs, which tests may run.
        if builds_default_targets {
            builds.push(Vec::new());
        }
        if !flags.is_empty() {
            builds.push(flags);
        }
        builds
    }
}

/// The targets that a plan has to build.
#[derive(Default)]
pub struct NeededTargets<'m> {
    /// The targets whose test binaries are needed.
    pub binaries: Vec<(&'m Package, &'m Target)>,
    /// The libraries whose doctests are needed.
    pub libraries: Vec<(&'m Package, &'m Target)>,
}

impl NeededTargets<'_> {
    pub fn package_flags(&self) -> Vec<String> {
        // A bare name would be ambiguous where a package depends on another version of itself.
        let packages = self.binaries.iter().chain(&self.libraries).map(|(package, _)| &package.id.repr);
        let mut flags: Vec<String> = packages.map(|id| format!("--package={id}")).collect();
        flags.sort_unstable();
        flags.dedup();
        flags
    }
}

fn target_flag(target: &Target) -> String {
    match suite::kind(target) {
        "lib" => "--lib".to_owned(),
        // Cargo refuses a named target whose features are off, but passes over it under a flag such as `--tests`.
        "bench" if !target.required_features.is_empty() => "--benches".to_owned(),
        kind if !target.required_features.is_empty() => format!("--{kind}s"),
        kind => format!("--{kind}={}", target.name),
    }
}
