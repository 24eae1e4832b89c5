//! A `cargo test` that somebody starts by hand. Cargo starts each test program through its target runner.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use cargo_metadata::{Metadata, Package, Target};

use super::config::CargoConfig;
use super::keys::SYNTAX;
use super::selection::CargoSelection;
use super::suite::SuiteIdentity;
use super::toolchain::workspace_metadata;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::paths::resolve;
use crate::config::Registry;
use crate::kinds::entry_points::{EntryPlan, EntryPoint};
use crate::kinds::source_file::sample_of;
use crate::kinds::typed::TypedRun;
use crate::model::FamilyId;
use crate::model::variables::{DIRECTORIES, FIXED};

/// What rustdoc calls the program of a doctest.
const DOCTEST_PROGRAM: &str = "rust_out";

#[rustfmt::skip]
const VARIABLES: &[&str] = &[
    "CARGO_MANIFEST_*", "CARGO_PKG_*", "CARGO_BIN_EXE_*", "CARGO_CRATE_NAME", "OUT_DIR", "NEXTEST", "NEXTEST_*",
    "RUST_TEST_*", "RUSTDOC_DOCTEST_*",
];

pub fn read(registry: &Registry, host: &Host, words: &[OsString]) -> Result<Option<TypedRun>> {
    let program = Path::new(&words[0]);
    let (Some(folder), Some(name)) = (host.var("CARGO_MANIFEST_DIR"), crate_of(program)) else {
        return Ok(TypedRun::by_name(&SYNTAX, registry, words));
    };
    let folder = Path::new(folder);
    let metadata = workspace_metadata(host, folder)?;
    let suites = suites_named(&metadata, folder, name);

    let mut run = TypedRun::new(&SYNTAX, registry, &words[1..]);
    run.families = families_of(registry, &suites, &run.arguments)?;
    run.variables = VARIABLES.iter().map(|name| (*name).to_owned()).collect();
    let is_sandboxes_own = |name: &String| DIRECTORIES.iter().chain(FIXED).any(|(own, _)| own == name);
    let configured = CargoConfig::load(folder, &host.env)?.variables().into_keys();
    run.variables.extend(configured.filter(|name| !is_sandboxes_own(name)));
    // `--target-dir` shows only in the program's path.
    let program = resolve(&host.cwd.join(program));
    run.build_folders
        .extend(program.ancestors().find(|above| above.join(".rustc_info.json").is_file()).map(Into::into));
    run.is_one_of_several = true;
    run.guards_itself = matches!(&suites[..], [(target, _)] if is_our_harness(target));
    Ok(Some(run))
}

/// The crate's name, if this is a test program: Cargo calls those `NAME-HASH`.
fn crate_of(program: &Path) -> Option<&str> {
    let file_name = program.file_name()?.to_str()?;
    match file_name.rsplit_once('-') {
        Some((name, hash)) if hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
            Some(name)
        }
        _ => (file_name == DOCTEST_PROGRAM).then_some(file_name),
    }
}

/// A package's library and its program often have the same name, and so their test programs cannot be told apart.
fn suites_named<'m>(metadata: &'m Metadata, folder: &Path, name: &str) -> Vec<(&'m Target, SuiteIdentity)> {
    let manifest = resolve(&folder.join("Cargo.toml"));
    let is_here = |package: &&Package| resolve(package.manifest_path.as_std_path()) == manifest;
    let Some(package) = metadata.packages.iter().find(is_here) else { return Vec::new() };
    let mut suites = Vec::new();
    for target in &package.targets {
        if name == DOCTEST_PROGRAM && target.doctest {
            suites.push((target, SuiteIdentity::of_doctests(metadata, package, target)));
        } else if target.name.replace('-', "_") == name {
            suites.push((target, SuiteIdentity::of_target(metadata, package, target)));
        }
    }
    suites
}

fn is_our_harness(target: &Target) -> bool {
    let source = sample_of(target.src_path.as_std_path());
    target.is_test() && source.contains("tripline::harness()") && !source.contains("#[test]")
}

/// The families that may have a test in the run. Under `--exact` the arguments name the tests.
fn families_of(
    registry: &Registry,
    suites: &[(&Target, SuiteIdentity)],
    arguments: &[OsString],
) -> Result<Vec<FamilyId>> {
    let mut names: Vec<&str> = Vec::new();
    if arguments.iter().any(|word| word == "--exact") {
        for (index, word) in arguments.iter().enumerate() {
            let is_value = index > 0 && FLAGS_WITH_A_VALUE.iter().any(|flag| arguments[index - 1] == *flag);
            names.extend(word.to_str().filter(|word| !word.starts_with('-') && !is_value));
        }
    }
    let selections = registry.families_of(&SYNTAX).map(|(id, _)| CargoSelection::new(registry, id));
    let selections = selections.collect::<Result<Vec<_>>>()?;
    let mut families = Vec::new();
    for (_, suite) in suites {
        let takers: Vec<&CargoSelection> =
            selections.iter().filter(|selection| selection.takes(suite)).collect();
        if names.is_empty() {
            let takes_all =
                |taker: &CargoSelection| taker.family.tests.is_empty() && taker.family.exclude.is_empty();
            families.extend(owners(&takers, takes_all));
        }
        for name in &names {
            let id = format!("{} {name}", suite.id);
            let matching: Vec<_> =
                takers.iter().copied().filter(|taker| taker.matches(&id).is_some()).collect();
            families.extend(owners(&matching, |_| true));
        }
    }
    families.sort_unstable();
    families.dedup();
    Ok(families)
}

const FLAGS_WITH_A_VALUE: [&str; 6] = ["--skip", "--test-threads", "--format", "--color", "--logfile", "-Z"];

/// A `remainder` family gets nothing if another takes all the tests in question.
fn owners(takers: &[&CargoSelection], takes_all: impl Fn(&CargoSelection) -> bool) -> Vec<FamilyId> {
    let is_claimed = takers.iter().any(|taker| !taker.family.remainder && takes_all(taker));
    takers.iter().filter(|taker| !(is_claimed && taker.family.remainder)).map(|taker| taker.id).collect()
}

pub fn add_entry_points(registry: &Registry, host: &Host, plan: &mut EntryPlan) -> Result<()> {
    for (id, family) in registry.families_of(&SYNTAX) {
        let manifest = CargoSelection::new(registry, id)?.manifest;
        match CargoConfig::load(manifest.parent().unwrap_or(&manifest), &host.env)?.rival_runner() {
            Some(table) => {
                plan.leave_out(family, &format!("Cargo takes one runner, and `target.{table}` has one"))
            }
            None => {
                plan.points.insert(config_file(&registry.root), EntryPoint::CargoConfig);
            }
        }
    }
    Ok(())
}

/// Where the file with the older name exists, Cargo reads only that.
fn config_file(root: &Path) -> PathBuf {
    if root.join(".cargo/config").is_file() { ".cargo/config" } else { ".cargo/config.toml" }.into()
}
