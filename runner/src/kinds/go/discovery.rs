//! Finds and builds the tests of the Go families. None of the project's code runs for it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::build::TestPrograms;
use super::flags::{BuildFlags, test_flags_among};
use super::keys::{GoSettings, SYNTAX};
use super::packages::{GoCommand, GoEnvironment, GoListing, GoPackage};
use super::selection::{GoSelection, PackagePattern, WHOLE_MODULE};
use crate::base::error::{Error, ErrorClass, Result};
use crate::base::paths::{relative, resolve};
use crate::base::text::suggest;
use crate::config::{Family, Registry};
use crate::kinds::init_files::own_and_foreign;
use crate::kinds::invocation::{SharedVariables, invocation};
use crate::kinds::listing::placeholder_test;
use crate::kinds::ownership::{self, FamilyMatch};
use crate::kinds::strays::omission;
use crate::kinds::survey::{Discovered, Discovery, DiscoveryRequest};
use crate::model::{Action, FamilyId, Lister, OutputFormat, TestCase, TestId};
use crate::policy::environment::FamilyEnvironment;

pub struct GoDiscovery<'a> {
    registry: &'a Registry,
    /// Of each family in a module that a wanted one is in: any of them may claim a test.
    selections: Vec<GoSelection<'a>>,
    found: Discovered,
}

/// The families that agree on module and flags, and what Go says under those.
struct GoBuild<'a> {
    takers: Vec<&'a GoSelection<'a>>,
    go: GoCommand<'a>,
    environment: GoEnvironment,
    listing: GoListing,
    /// By import path. A package that Go cannot load has no entry.
    tests: HashMap<String, Vec<String>>,
}

impl<'a> GoDiscovery<'a> {
    pub fn new(request: &DiscoveryRequest<'a, '_>) -> Result<Self> {
        let registry = request.registry;
        let is_wanted = request.wanted_of(&SYNTAX).next().is_some();
        let mut selections = if is_wanted { GoSelection::all_of(registry)? } else { Vec::new() };
        let wanted = selections.iter().filter(|it| request.wanted.contains(&it.id));
        let folders = BTreeSet::from_iter(wanted.map(|it| it.folder.clone()));
        selections.retain(|it| folders.contains(&it.folder));
        Ok(Self { registry, selections, found: Discovered::default() })
    }
}

impl Discovery for GoDiscovery<'_> {
    fn build(&mut self, request: &DiscoveryRequest) -> Result<Vec<PathBuf>> {
        let mut groups: BTreeMap<(&Path, &BuildFlags), Vec<&GoSelection>> = BTreeMap::new();
        self.selections
            .iter()
            .for_each(|it| groups.entry((&it.folder, &it.flags.build)).or_default().push(it));
        let (mut builds, mut found) = (Vec::new(), Discovered::default());
        // An unmet gate may be why a build fails.
        let excuse = |takers: &[&GoSelection], error: Error, found: &mut Discovered| {
            let wanted =
                Vec::from_iter(takers.iter().map(|it| it.id).filter(|id| request.wanted.contains(id)));
            if !wanted.iter().all(|id| request.is_gated_out(*id)) {
                return Err(error);
            }
            found.cases.extend(wanted.into_iter().map(|id| placeholder_test(self.registry, id, &error)));
            Ok(())
        };
        for takers in groups.into_values() {
            match GoBuild::list(request, takers.clone()) {
                Ok(build) => builds.push(build),
                Err(error) => excuse(&takers, error, &mut found)?,
            }
        }
        let chosen = chosen_packages(request, &builds)?;
        for build in &builds {
            let handed = build.hand_out(request, &builds, &chosen, &mut found)?;
            match TestPrograms::new(&build.go, &build.environment).update(&build.listing, &handed.packages) {
                Ok(()) if handed.unlisted.is_empty() => found.cases.extend(handed.cases),
                Ok(()) => {
                    let why = format!(
                        "`go list` names no tests for {}, though it builds",
                        handed.unlisted.join(", ")
                    );
                    return Err(Error::new(ErrorClass::Build, why));
                }
                Err(error) => excuse(&build.takers, error, &mut found)?,
            }
            found.gaps.extend(build.unused_patterns(request));
        }
        if request.options.whole_workspace && !builds.is_empty() {
            found.omissions.extend(unbuilt_files(self.registry, &builds)?);
            let empty = request
                .wanted_of(&SYNTAX)
                .filter(|(id, _)| found.cases.iter().all(|case| case.family != *id));
            found.gaps.extend(
                empty.map(|(_, it)| {
                    format!("{}: family `{}` gets no test", self.registry.at(it.line), it.name)
                }),
            );
        }
        let caches = builds.into_iter().map(|build| build.environment.gocache).collect();
        self.found = found;
        Ok(caches)
    }

    fn list(mut self: Box<Self>, _: &mut dyn Lister, found: &mut Discovered) -> Result<()> {
        found.cases.append(&mut self.found.cases);
        found.gaps.append(&mut self.found.gaps);
        found.omissions.append(&mut self.found.omissions);
        Ok(())
    }
}

/// The tests of one build that the wanted families get.
#[derive(Default)]
struct HandedTests<'a> {
    cases: Vec<TestCase>,
    packages: Vec<&'a GoPackage>,
    /// Those of them that Go cannot load.
    unlisted: Vec<&'a str>,
}

impl<'a> GoBuild<'a> {
    fn list(request: &'a DiscoveryRequest, takers: Vec<&'a GoSelection<'a>>) -> Result<Self> {
        let go = GoCommand::new(request.host, &takers[0].folder, &takers[0].flags.build)?;
        let mut patterns = BTreeSet::from_iter(takers.iter().flat_map(|it| it.patterns()));
        patterns.extend(request.options.whole_workspace.then(|| WHOLE_MODULE.to_owned()));
        let is_wanted = takers.iter().any(|it| request.wanted.contains(&it.id));
        let (listing, environment) =
            rayon::join(|| go.list(&Vec::from_iter(patterns), is_wanted), || go.environment());
        let listing = listing?;
        if listing.packages().iter().all(|package| package.dir.as_os_str().is_empty()) {
            let (at, name) = (request.registry.at(takers[0].family.line), &takers[0].family.name);
            let why = format!("{at}: family `{name}` finds no Go package in {}", go.folder.display());
            return Err(
                Error::setup(why).help("name the module's go.mod with `manifest`, and check `packages`")
            );
        }
        let tests = listing
            .packages()
            .into_iter()
            .filter_map(|it| Some((it.import_path.clone(), listing.tests_of(it)?)));
        Ok(Self { takers, go, environment: environment?, tests: tests.collect(), listing })
    }

    fn hand_out(
        &self,
        request: &DiscoveryRequest,
        builds: &[GoBuild],
        is_chosen: &dyn Fn(&GoPackage) -> bool,
        found: &mut Discovered,
    ) -> Result<HandedTests<'_>> {
        let (registry, mut handed) = (request.registry, HandedTests::default());
        let programs = TestPrograms::new(&self.go, &self.environment);
        let mut variables_by_family = HashMap::new();
        let wanted = Vec::from_iter(self.takers.iter().filter(|it| request.wanted.contains(&it.id)));
        for package in self.listing.packages().into_iter().filter(|it| !wanted.is_empty() && is_chosen(it)) {
            let Some(names) = self.tests.get(&package.import_path) else {
                if wanted.iter().any(|taker| taker.takes(package)) {
                    handed.packages.push(package);
                    handed.unlisted.push(&package.import_path);
                }
                continue;
            };
            let takers = builds.iter().flat_map(|build| build.takers.iter().map(move |it| (build, *it)));
            let is_left_out = takers.clone().any(|(_, it)| it.leaves_out(package));
            let takers = Vec::from_iter(takers.filter(|(_, it)| it.takes(package)));
            let (files, before) = (package.files_of_functions(), handed.cases.len());
            let places = HashMap::<_, _>::from_iter(
                package.test_files().map(|name| package.dir.join(name)).map(|file| {
                    let place = relative(&resolve(&package.dir), &registry.root)
                        .join(file.file_name().unwrap_or_default());
                    (file, place)
                }),
            );
            let files_under = |build: &GoBuild| {
                build.listing.0.get(&package.import_path).map(GoPackage::files_of_functions)
            };
            let takers_files = Vec::from_iter(takers.iter().map(|(build, _)| {
                if takers.len() > 1 { files_under(build).unwrap_or_default() } else { HashMap::new() }
            }));
            let (import_path, program) = (Arc::<str>::from(&*package.import_path), programs.path(package));
            for name in names {
                let id = TestId::within(&import_path, " ", name);
                let has_it = |build: &GoBuild| {
                    build.tests.get(&*import_path).is_some_and(|it| it.binary_search(name).is_ok())
                };
                let candidates = takers.iter().zip(&takers_files).filter(|((build, _), _)| has_it(build));
                let candidates = candidates.map(|((_, it), files)| (*it, files.get(name)));
                let Some(owner) = owner(registry, &id, candidates)? else {
                    let gap = ownership::in_no_family(registry, &id, wanted[0].family.line);
                    found.gaps.extend((!is_left_out).then_some(gap));
                    continue;
                };
                let Some(taker) = wanted.iter().find(|it| it.id == owner) else { continue };
                let own = [format!("-test.run=^{name}$"), "-test.v=true".into(), "-test.paniconexit0".into()];
                let words = own
                    .into_iter()
                    .chain(test_flags_among(&self.environment.goflags))
                    .chain(taker.flags.of_tests.iter().cloned())
                    .map(OsString::from);
                let variables = variables_by_family
                    .entry(owner)
                    .or_insert_with(|| self.variables(&FamilyEnvironment::new(request.host, taker.family)));
                let command =
                    invocation([program.clone().into()].into_iter().chain(words), &package.dir, variables);
                let format = OutputFormat::OfKind { kind: SYNTAX.name.into(), dialect: name.clone().into() };
                handed.cases.push(TestCase {
                    file: files.get(name).map(|file| places[file].clone()),
                    package: Some(import_path.clone()),
                    ..TestCase::new(id, owner, Action::Run(command, format))
                });
            }
            // Its files may not compile, though they hold no test.
            let is_bare = names.is_empty()
                && (!places.is_empty() || package.is_broken())
                && wanted.iter().any(|it| it.takes(package));
            handed.packages.extend((handed.cases.len() > before || is_bare).then_some(package));
        }
        Ok(handed)
    }

    /// So that a test's own `go` is this one, and finds what this one has compiled.
    fn variables(&self, environment: &FamilyEnvironment) -> SharedVariables {
        let GoEnvironment { gocache, gomodcache, goroot, .. } = &self.environment;
        let mut path = goroot.join("bin").into_os_string();
        path.extend(environment.inherited("PATH").into_iter().flat_map(|rest| [":".as_ref(), rest]));
        let modules = gomodcache.is_dir().then(|| ("GOMODCACHE", gomodcache.into()));
        // With this, `go` starts no daemon for its telemetry, as it would in each new home.
        let variables = [("PATH", path), ("GOCACHE", gocache.into()), ("GO_TELEMETRY_CHILD", "2".into())];
        Arc::new(variables.into_iter().chain(modules).map(|(name, value)| (name.into(), value)).collect())
    }

    fn unused_patterns(&self, request: &DiscoveryRequest) -> Vec<String> {
        let packages = Vec::from_iter(self.listing.packages().into_iter().filter(|it| !it.name.is_empty()));
        let mut unused = Vec::new();
        for taker in self.takers.iter().filter(|it| request.wanted.contains(&it.id)) {
            let is_used =
                |pattern: &PackagePattern| packages.iter().any(|it| pattern.matches(it, &taker.folder));
            unused.extend(taker.packages.iter().filter(|(_, it)| !is_used(it)).map(|(written, _)| *written));
            unused.extend(taker.tests.unused());
        }
        unused.into_iter().map(|pattern| ownership::matches_nothing(request.registry, pattern)).collect()
    }
}

/// A family with build tags also builds the tests that need none, and leaves those to its equal without the tags. Each
/// taker comes with the file in which it has the test.
fn owner<'a>(
    registry: &Registry,
    id: &str,
    takers: impl Iterator<Item = (&'a GoSelection<'a>, Option<&'a PathBuf>)>,
) -> Result<Option<FamilyId>> {
    let takers = takers.filter_map(|(it, file)| Some((it, file, it.tests.line_taking(id, it.family.line)?)));
    let takers = Vec::from_iter(takers);
    let yields_to = |own: &Family, other: &Family| {
        let [own_tags, other_tags] = [own, other].map(|it| &it.settings.get::<GoSettings>().tags);
        own.remainder == other.remainder
            && own_tags.len() > other_tags.len()
            && other_tags.iter().all(|tag| own_tags.contains(tag))
            && own.tests.is_empty()
    };
    let strongest = takers.iter().filter(|(own, file, _)| {
        !takers.iter().any(|(other, same, _)| file == same && yields_to(own.family, other.family))
    });
    let candidates =
        Vec::from_iter(strongest.map(|(it, _, line)| FamilyMatch { family: it.id, line: *line }));
    ownership::owner(registry, id, &candidates)
}

/// Whether `-p` lets a package through.
fn chosen_packages(
    request: &DiscoveryRequest,
    builds: &[GoBuild],
) -> Result<impl Fn(&GoPackage) -> bool + use<>> {
    let (typed, cwd) = (&request.options.packages, resolve(&request.host.cwd));
    let patterns: Vec<_> = typed.iter().map(|text| PackagePattern::new(text)).collect::<Result<_>>()?;
    let packages = Vec::from_iter(builds.iter().flat_map(|build| build.listing.packages()));
    for (text, pattern) in typed.iter().zip(&patterns).filter(|(text, _)| text.contains(['/', '.'])) {
        if !builds.is_empty() && !packages.iter().any(|package| pattern.matches(package, &cwd)) {
            let help = suggest(text, packages.iter().map(|package| &*package.import_path), "packages");
            return Err(Error::usage(format!("there is no package `{text}`")).help(help));
        }
    }
    Ok(move |package: &GoPackage| patterns.is_empty() || patterns.iter().any(|it| it.matches(package, &cwd)))
}

fn unbuilt_files(registry: &Registry, builds: &[GoBuild]) -> Result<Option<String>> {
    let packages = builds.iter().flat_map(|build| build.listing.packages());
    let built =
        BTreeSet::from_iter(packages.flat_map(|it| it.test_files().map(|name| resolve(&it.dir).join(name))));
    let (mut files, _) = own_and_foreign(&registry.root, "**/*_test.go")?;
    files.retain(|file| !built.contains(&resolve(&registry.root).join(file)));
    Ok(omission(&files, "for another system, or for build tags or a module that no family has"))
}
