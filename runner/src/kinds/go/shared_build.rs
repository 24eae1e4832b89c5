//! The Go families that agree on module and build flags, and what `go` says under those settings.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::sync::Arc;

use super::flags::{tags_among, test_flags_among};
use super::keys::GoSettings;
use super::packages::{GoCommand, GoEnvironment, GoListing};
use super::selection::{GoSelection, WHOLE_MODULE};
use crate::base::error::{Error, Result};
use crate::config::Family;
use crate::kinds::invocation::SharedVariables;
use crate::kinds::survey::DiscoveryRequest;
use crate::kinds::{OwnershipCheck, ownership};
use crate::model::FamilyId;
use crate::policy::environment::FamilyEnvironment;

pub struct GoBuild<'a> {
    /// The families that share the build, wanted or not. There is at least one.
    pub selections: Vec<&'a GoSelection<'a>>,
    pub go: GoCommand<'a>,
    pub environment: GoEnvironment,
    /// The flags that `GOFLAGS` has for each test program.
    pub test_flags: Vec<String>,
    pub listing: GoListing,
    /// The sorted names of each package's tests, by import path. A package that Go cannot load has no entry.
    pub tests: HashMap<String, Vec<String>>,
}

impl<'a> GoBuild<'a> {
    /// Asks `go` for the packages and tests of these families.
    pub fn list(request: &'a DiscoveryRequest, selections: Vec<&'a GoSelection<'a>>) -> Result<Self> {
        let first = selections[0];
        let go = GoCommand::new(request.host, &first.folder, &first.flags.build)?;
        let mut patterns: BTreeSet<String> =
            selections.iter().flat_map(|selection| selection.patterns()).collect();
        if request.options.ownership_check != OwnershipCheck::Off {
            patterns.insert(WHOLE_MODULE.to_owned());
        }
        let patterns = Vec::from_iter(patterns);
        let is_wanted = selections.iter().any(|selection| request.wanted.contains(&selection.id));
        let (listing, environment) = rayon::join(|| go.list(&patterns, is_wanted), || go.environment());

        let environment = environment?;
        let go_help = |topic: &str| go.help(topic);
        for selection in selections.iter().filter(|selection| request.wanted.contains(&selection.id)) {
            selection.flags.check_with_go(&selection.family.name, &go_help)?;
        }
        let test_flags =
            if is_wanted { test_flags_among(&environment.goflags, &go_help)? } else { Vec::new() };

        let listing = listing?;
        let packages = listing.packages();
        if packages.iter().all(|package| package.dir.as_os_str().is_empty()) {
            let at = request.registry.at(first.family.line);
            let name = &first.family.name;
            let why = format!("{at}: family `{name}` finds no Go package in {}", go.folder.display());
            return Err(
                Error::setup(why).help("name the module's go.mod with `manifest`, and check `packages`")
            );
        }
        let mut tests = HashMap::new();
        for package in packages {
            if let Some(names) = listing.tests_of(package) {
                tests.insert(package.import_path.clone(), names);
            }
        }
        Ok(Self { selections, go, environment, test_flags, listing, tests })
    }

    /// The wanted families among those that share the build.
    pub fn wanted(&self, request: &DiscoveryRequest) -> Vec<&'a GoSelection<'a>> {
        self.selections.iter().copied().filter(|selection| request.wanted.contains(&selection.id)).collect()
    }

    /// Fails if `GOFLAGS` or `args` give a wanted family a tag by which a gated one has its tests. Those tests would
    /// then run without their gates and labs.
    pub fn refuse_tags_of_gated_families(
        &self,
        request: &DiscoveryRequest,
        all: &[GoSelection],
    ) -> Result<()> {
        let tags_of = |family: &Family| family.settings.get::<GoSettings>().tags.clone();
        for selection in self.wanted(request) {
            // Go reads those of GOFLAGS only if it is given none.
            let given = &selection.flags.build.tags;
            let mut added =
                if given.is_empty() { tags_among(&self.environment.goflags) } else { given.clone() };
            added.retain(|tag| !tags_of(selection.family).contains(tag));
            for other in all.iter().filter(|other| other.folder == selection.folder && !other.family.portable)
            {
                if let Some(tag) = added.iter().find(|tag| tags_of(other.family).contains(tag)) {
                    let (own, other) = (&selection.family.name, &other.family.name);
                    let why =
                        format!("the tag `{tag}` would give family `{own}` the tests of family `{other}`");
                    let help =
                        format!("take it out of GOFLAGS or the flags, and run those with `--family {other}`");
                    return Err(Error::usage(why).help(help));
                }
            }
        }
        Ok(())
    }

    pub fn has_test(&self, import_path: &str, name: &String) -> bool {
        self.tests.get(import_path).is_some_and(|names| names.binary_search(name).is_ok())
    }

    /// The variables with which a test that runs `go` gets this build's `go`, and finds what that has compiled.
    pub fn variables(&self, environment: &FamilyEnvironment) -> SharedVariables {
        let GoEnvironment { gocache, goroot, .. } = &self.environment;
        let mut path = goroot.join("bin").into_os_string();
        if let Some(inherited) = environment.inherited("PATH") {
            path.push(":");
            path.push(inherited);
        }
        let variables: Vec<(OsString, OsString)> = vec![
            ("PATH".into(), path),
            ("GOCACHE".into(), gocache.into()),
            // With this, `go` starts no daemon for its telemetry, as it would in each new home.
            ("GO_TELEMETRY_CHILD".into(), "2".into()),
        ];
        Arc::new(variables)
    }

    /// The wanted families that take no package, or whose `tests` match no test.
    pub fn unmatched_families(&self, request: &DiscoveryRequest) -> Vec<FamilyId> {
        let mut packages = self.listing.packages();
        packages.retain(|package| !package.name.is_empty());
        let mut families = Vec::new();
        for selection in self.wanted(request) {
            let names_a_package =
                packages.iter().any(|package| selection.takes(package) || selection.leaves_out(package));
            if !names_a_package || selection.tests.has_taken_nothing() {
                families.push(selection.id);
            }
        }
        families
    }

    /// A gap for each of the wanted families' patterns and globs that has matched nothing.
    pub fn unused_patterns(&self, request: &DiscoveryRequest) -> Vec<String> {
        let mut packages = self.listing.packages();
        packages.retain(|package| !package.name.is_empty());
        let mut unused = Vec::new();
        for selection in self.wanted(request) {
            for (written, pattern) in &selection.packages {
                if !packages.iter().any(|package| pattern.matches(package, &selection.folder)) {
                    unused.push(*written);
                }
            }
            unused.extend(selection.tests.unused());
        }
        unused.into_iter().map(|pattern| ownership::matches_nothing(request.registry, pattern)).collect()
    }
}
