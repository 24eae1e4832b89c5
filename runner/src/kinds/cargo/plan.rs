//! What to ask of Cargo: one plan for the families that can share a build.

use cargo_metadata::{Metadata, Package, Target};

use super::selection::CargoSelection;
use super::suite::SuiteIdentity;
use super::{directories, suite};
use crate::kinds::BuildOptions;
use crate::model::FamilyId;

pub struct BuildPlan<'a> {
    /// Never empty.
    pub wanted: Vec<&'a CargoSelection<'a>>,
    all: &'a [CargoSelection<'a>],
    pub options: &'a BuildOptions,
    /// Also build what no family takes, to find the tests that are in none.
    widened: bool,
    /// The first family of these settings, if the registry has others that come first for the same directory.
    pub set_apart_as: Option<&'a str>,
}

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
    groups.sort_by_key(|group| features(group[0]) != (&[], false, false));
    let plan = |(index, group): (usize, &Vec<&'a CargoSelection<'a>>)| {
        let first = group[0];
        let mut earlier =
            groups[..index].iter().map(|group| group[0]).filter(|other| other.manifest == first.manifest);
        let widened = options.whole_workspace && earlier.clone().next().is_none();
        let clashes = earlier.any(|other| profile(other, options) == profile(first, options));
        let wanted: Vec<_> =
            group.iter().copied().filter(|selection| wanted.contains(&selection.id)).collect();
        let set_apart_as = clashes.then_some(first.family.name.as_str());
        (!wanted.is_empty()).then_some(BuildPlan { wanted, all, options, widened, set_apart_as })
    };
    groups.iter().enumerate().filter_map(plan).collect()
}

fn can_share(a: &CargoSelection, b: &CargoSelection) -> bool {
    a.manifest == b.manifest && a.settings.profile == b.settings.profile && features(a) == features(b)
}

fn features<'a>(selection: &'a CargoSelection) -> (&'a [String], bool, bool) {
    let cargo = selection.settings;
    (&cargo.features, cargo.all_features, cargo.no_default_features)
}

fn profile<'a>(selection: &'a CargoSelection, options: &'a BuildOptions) -> Option<&'a str> {
    let given = options.cargo_profile.as_deref().or(options.release.then_some("release"));
    given.or(selection.settings.profile.as_deref())
}

impl BuildPlan<'_> {
    pub fn folder(&self) -> &std::path::Path {
        let manifest = &self.wanted[0].manifest;
        manifest.parent().unwrap_or(manifest)
    }

    /// Whether the build's flags are known without Cargo's metadata, so that both can run side by side.
    pub fn is_plain(&self) -> bool {
        self.options.packages.is_empty()
            && self.set_apart_as.is_none()
            && self.wanted.iter().any(|s| s.is_plain())
    }

    pub fn needs(&self, identity: &SuiteIdentity) -> bool {
        let named = &self.options.packages;
        let stray = || {
            identity.tested_by_default
                && identity.manifests.contains(&self.wanted[0].manifest)
                && !self
                    .all
                    .iter()
                    .any(|selection| selection.takes(identity) || selection.leaves_out(identity))
        };
        (named.is_empty() || named.iter().any(|name| **name == *identity.package))
            && (self.wanted.iter().any(|selection| selection.takes(identity)) || self.widened && stray())
    }

    /// Whether a family asks for this target by name.
    pub fn names(&self, identity: &SuiteIdentity) -> bool {
        self.wanted.iter().any(|selection| selection.names_targets() && selection.takes(identity))
    }

    /// The flags for features, profile and platform.
    pub fn setting_flags(&self) -> Vec<String> {
        let (cargo, options) = (self.wanted[0].settings, self.options);
        let switches = [
            ("--all-features", cargo.all_features || options.all_features),
            ("--no-default-features", cargo.no_default_features || options.no_default_features),
            ("--locked", options.locked),
            ("--offline", options.offline),
        ];
        let mut flags: Vec<_> =
            switches.iter().filter(|(_, on)| *on).map(|(flag, _)| (*flag).to_owned()).collect();
        flags.extend(
            cargo.features.iter().chain(&options.features).map(|names| format!("--features={names}")),
        );
        flags.extend(profile(self.wanted[0], options).map(|name| format!("--profile={name}")));
        flags.extend(options.target.iter().map(|triple| format!("--target={triple}")));
        flags
    }

    /// The flags for every package that the manifest stands for.
    pub fn all_packages(&self) -> Vec<String> {
        directories::is_workspace(self.folder()).then(|| "--workspace".to_owned()).into_iter().collect()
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

    /// The target flags of each `cargo test --no-run`.
    pub fn target_flags(&self, needed: &NeededTargets) -> Vec<Vec<String>> {
        let by_default = self.widened || self.wanted.iter().any(|selection| !selection.names_targets());
        let named = needed.binaries.iter().filter(|(_, target)| !(by_default && target.test));
        let mut flags: Vec<String> = named.map(|(_, target)| flag(target)).collect();
        flags.sort_unstable();
        flags.dedup();
        // Only a plain build leaves examples as programs, which tests may run.
        by_default.then(Vec::new).into_iter().chain((!flags.is_empty()).then_some(flags)).collect()
    }
}

#[derive(Default)]
pub struct NeededTargets<'m> {
    pub binaries: Vec<(&'m Package, &'m Target)>,
    /// Those whose doctests are needed.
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

fn flag(target: &Target) -> String {
    match suite::kind(target) {
        "lib" => "--lib".to_owned(),
        // Cargo refuses a named target whose features are off, but passes over one that a plural takes in.
        "bench" if !target.required_features.is_empty() => "--benches".to_owned(),
        kind if !target.required_features.is_empty() => format!("--{kind}s"),
        kind => format!("--{kind}={}", target.name),
    }
}
