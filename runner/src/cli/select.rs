//! The flags that choose tests.

use std::ffi::OsString;

use super::needless_flags;
use crate::base::error::{Error, Result};
use crate::base::host::Host;
use crate::config::Registry;
use crate::kinds::{BuildOptions, kind_of};
use crate::model::{FamilyId, IdExpression};
use crate::select::{AffectedFamilies, NameRules, Selection, Shard, TestSelector, changed, last_run};

/// Selectors of one kind add up, and selectors of different kinds narrow each other.
#[derive(clap::Args, Clone, Default)]
pub struct SelectArgs {
    /// A test's id, a file or folder of tests, FILE:LINE, or a part of an id
    #[arg(value_name = "PATH or NAME")]
    pub names: Vec<OsString>,
    /// Take NAME for a test's whole id or name
    #[arg(long, requires = "names")]
    pub exact: bool,
    /// The tests whose ids match, as in 'pane and not slow'
    #[arg(short = 'k', value_name = "EXPR")]
    pub expression: Option<IdExpression>,
    /// Every test, as with no selector
    #[arg(long, conflicts_with_all = ["names", "families", "lanes", "changed", "rerun_failed"])]
    pub all: bool,
    /// The tests of this family
    #[arg(long = "family", value_name = "F")]
    pub families: Vec<String>,
    /// The tests of this lane, or of a shard: LANE-1of2
    #[arg(long = "lane", value_name = "L")]
    pub lanes: Vec<String>,
    /// Leave this family out
    #[arg(long = "exclude-family", value_name = "F")]
    pub excluded_families: Vec<String>,
    /// The tests that changes since the merge base can affect
    #[arg(long)]
    pub changed: bool,
    /// What --changed compares with [default: origin/HEAD]
    #[arg(long, value_name = "REF", requires = "changed")]
    pub base: Option<String>,
    /// The tests that failed or were cancelled when they last ran
    #[arg(long)]
    pub rerun_failed: bool,
}

impl SelectArgs {
    /// Checks every name, and asks git what changed. Builds and lists no test.
    pub fn resolve(&self, build: &BuildOptions, registry: &Registry, host: &Host) -> Result<Selection> {
        self.resolve_within(None, build, registry, host)
    }

    /// Like [`Self::resolve`], but selects no test outside `limit`.
    pub fn resolve_within(
        &self,
        limit: Option<AffectedFamilies>,
        build: &BuildOptions,
        registry: &Registry,
        host: &Host,
    ) -> Result<Selection> {
        let named = family_ids(registry, &self.families)?;
        let mut excluded = family_ids(registry, &self.excluded_families)?;
        let mut allowed = Vec::from_iter(0..registry.families.len());
        allowed.retain(|id| (named.is_empty() || named.contains(id)) && !excluded.contains(id));
        let names_targets = !build.targets.is_empty();
        for (id, family) in registry.families.iter().enumerate() {
            // Unlike `-p`, a target is never meant for the tests of another kind.
            if names_targets && !kind_of(family).reads_build_flag("--lib") {
                excluded.push(id);
            }
            if self.names.is_empty()
                && self.expression.is_some()
                && kind_of(family).asks_for_exact_names(family)
            {
                return Err(Error::usage("--exact would have no effect, as -k always matches parts of ids")
                    .help("give the test's name in place of -k"));
            }
        }
        let rules = NameRules { is_exact: self.exact, prefers_test_names: names_targets };
        let shards = Shard::named(registry, &self.lanes)?;
        let selectors = TestSelector::read_all(&self.names, rules, registry, host)?;
        let mut affected = Vec::from_iter(limit);
        if self.changed {
            affected.push(changed::reach(registry, host, self.base.as_deref())?);
        }
        if self.rerun_failed {
            affected.push(last_run::reach(registry, host)?);
        }
        let selection = Selection::new(registry, &named, &excluded, shards, selectors, affected);
        needless_flags::check_build_flags(registry, build, &allowed, &selection.families())?;
        Ok(selection.matching(self.expression.clone()))
    }
}

fn family_ids(registry: &Registry, names: &[String]) -> Result<Vec<FamilyId>> {
    names.iter().map(|name| registry.family_named(name)).collect()
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::base::text::listed;
    use crate::kinds::Discovered;
    use crate::select::Plan;
    use crate::select::samples::{case, registry};
    use crate::select::timings::Timings;

    const REGISTRY: &str = "
        family.unit = { tests = 'tests/**/*.sh', exclude = ['tests/lib.sh', 'tests/slow.sh'], parallel = true }
        family.slow.tests = 'tests/slow.sh'
        family.py = { kind = 'pytest', tests = 'py/*.py' }
        family.rust.kind = 'cargo'
        family.lint = { kind = 'command', command = 'true' }
        lane.sh = { families = ['unit', 'slow'], shards = 2 }
        lane.rest = { families = ['py', 'rust'], required = true, parallel = false, require-layers = 'observer' }
        lane.wide = { families = 'lint', shards = 2 }";
    const TESTS: [(usize, &str); 9] = [
        (0, "tests/a.sh"),
        (0, "tests/b.sh"),
        (0, "tests/tests/a.sh"),
        (1, "tests/slow.sh"),
        (2, "py/t.py::test_x"),
        (2, "py/t.py::test_x_long[a/b]"),
        (3, "app two"),
        (3, "app two_lint"),
        (4, "lint"),
    ];

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        args: SelectArgs,
    }

    fn project(cwd: &str) -> (tempfile::TempDir, Registry, Host) {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let files = TESTS.iter().filter_map(|(family, id)| case(*family, id).file);
        for file in files.chain(["tests/lib.sh", "two/notes.md", "src/lib.rs"].map(Into::into)) {
            std::fs::create_dir_all(root.join(&file).parent().unwrap()).unwrap();
            std::fs::write(root.join(file), "").unwrap();
        }
        let host = Host { cwd: root.join(cwd), ..Host::default() };
        (folder, Registry { root, ..registry(REGISTRY) }, host)
    }

    /// Returns the families that the command line makes tripline list, and its plan.
    fn plan(cwd: &str, line: &str) -> Result<(String, Plan)> {
        let (_folder, registry, host) = project(cwd);
        let words = ["test".to_owned()].into_iter().chain(shlex::split(line).unwrap());
        let selection =
            Line::try_parse_from(words).unwrap().args.resolve(&BuildOptions::default(), &registry, &host)?;
        let families = selection.families();
        let cases = TESTS.iter().filter(|(family, _)| families.contains(family));
        let cases = cases.map(|(family, id)| case(*family, id)).collect();
        let times = [("tests/a.sh".into(), 1), ("tests/b.sh".into(), 9), ("tests/tests/a.sh".into(), 1)];
        let timings = Timings::new(&registry, [("unit".into(), times.into())].into());
        let plan = selection.plan(&registry, cases, &timings)?;
        Ok((listed(families.iter().map(|id| &registry.families[*id].name)), plan))
    }

    #[test]
    fn selects_longest_first_and_discovers_no_more_than_it_must() {
        let all = "unit, slow, py, rust, lint";
        for (cwd, line, families, tests) in [
            ("", "--family unit", "unit", "tests/b.sh, tests/a.sh, tests/tests/a.sh"),
            ("", "--family lint --family slow", "slow, lint", "tests/slow.sh, lint"),
            ("", "--lane sh --exclude-family unit", "slow", "tests/slow.sh"),
            ("", "--lane sh-1of2", "unit, slow", "tests/b.sh"),
            ("", "--lane sh-2of2 --family slow", "unit, slow", "tests/slow.sh"),
            ("", "--lane wide-2of2", "lint", "none"),
            ("", "tests/a.sh ./tests/a.sh", "unit", "tests/a.sh"),
            ("", "tests/tests/", "unit", "tests/tests/a.sh"),
            ("", "tests/a.sh tests/slow.sh --exclude-family slow", "unit", "tests/a.sh"),
            ("", "py/t.py", "py", "py/t.py::test_x, py/t.py::test_x_long[a/b]"),
            ("", "py/t.py::test_x_long", "py", "py/t.py::test_x_long[a/b]"),
            ("", "lint", "lint", "lint"),
            ("", "test_x --exact", all, "py/t.py::test_x"),
            ("", "tests/a.sh --exact", "unit", "tests/a.sh"),
            ("tests", "a.sh:7:1", "unit", "tests/a.sh"),
            ("py", "tests/a.sh:7", "unit", "tests/a.sh"),
            ("", "two", all, "app two, app two_lint"),
            ("", "a.sh", all, "tests/a.sh, tests/tests/a.sh"),
            ("tests", "a.sh", "unit", "tests/a.sh"),
            ("tests", "./tests/a.sh", "unit", "tests/tests/a.sh"),
            ("tests", "../py/t.py::test_x", "py", "py/t.py::test_x"),
            ("tests/tests", ".", "unit", "tests/tests/a.sh"),
        ] {
            let (discovered, plan) = plan(cwd, line).unwrap();
            let ids = listed(plan.tests.iter().map(|case| &case.id));
            assert_eq!((&*discovered, &*ids), (families, tests), "{line}");
        }
    }

    #[test]
    fn an_id_selects_exactly_its_test_from_any_folder() {
        for (cwd, (_, id)) in ["", "tests", "py"].into_iter().flat_map(|cwd| TESTS.map(|test| (cwd, test))) {
            let (_, plan) = plan(cwd, &format!("'{id}'")).unwrap();
            assert_eq!(listed(plan.tests.iter().map(|case| &case.id)), id);
        }
    }

    #[test]
    fn refuses_what_names_nothing() {
        for (line, code, expected) in [
            ("--family uint", 2, "did you mean `unit`?"),
            ("--exclude-family rest", 2, "--lane"),
            ("''", 2, "empty"),
            ("tests/a.sh tests/bb.sh", 4, "did you mean `tests/b.sh`?"),
            ("--family unit tests/a.sh typo", 4, "`typo`"),
            ("tests/lib.sh", 4, "no family"),
            ("unit", 4, "--family"),
            ("py/t.py::test --exact", 4, "whole name"),
            ("py/t.py:3", 4, "no test holds line 3 of py/t.py"),
            ("--family unit --lane rest", 4, "no test in common"),
            ("--family unit --exclude-family unit", 4, "no test in common"),
            ("--rerun-failed", 4, "no record"),
        ] {
            let error = plan("", line).unwrap_err();
            assert!(error.code() == code && error.to_string().contains(expected), "{line}: {error}");
        }
    }

    #[test]
    fn a_lanes_demands_hold_only_for_that_lane() {
        let (_folder, registry, host) = project("");
        let demands = |line: &str| {
            let words = ["test"].into_iter().chain(line.split_whitespace());
            let selection = Line::try_parse_from(words)
                .unwrap()
                .args
                .resolve(&BuildOptions::default(), &registry, &host)
                .unwrap();
            let layers = listed(selection.required_layers(&registry));
            (plan("", line).unwrap().1.required, layers, selection.is_serial(&registry))
        };
        assert_eq!(demands("--lane rest"), (vec![2, 3], "observer".into(), true));
        for line in ["--family py", "--lane sh", ""] {
            assert_eq!(demands(line), (vec![], "none".into(), false));
        }
    }

    #[test]
    fn the_stamp_tells_whole_shards_from_narrowed_ones() {
        let stamp = |line| plan("", line).unwrap().1.stamp;
        let (first, second) = (stamp("--lane sh-1of2"), stamp("--lane sh-2of2"));
        assert_eq!((&first.digest, &first.lanes[0].digest), (&second.digest, &second.lanes[0].digest));
        assert_eq!((first.lanes[0].narrowed, &second.whole_families[..]), (false, &["slow".to_owned()][..]));
        assert!(stamp("--lane sh-2of2 tests/a.sh").lanes[0].narrowed);
        assert!(stamp("--lane rest --exclude-family py").lanes[0].narrowed);
    }

    #[test]
    fn one_test_is_refused_when_the_name_fits_two() {
        let (_folder, registry, host) = project("");
        let read = |typed| TestSelector::read_one(typed, &registry, &host).unwrap();
        let cases = Vec::from(TESTS.map(|(family, id)| case(family, id)));
        let one = |typed| {
            read(typed).one_test(Discovered { cases: cases.clone(), ..Discovered::default() }, &registry)
        };
        assert_eq!(one("slow.s").unwrap().id.as_str(), "tests/slow.sh");
        assert!(one("a.sh").unwrap_err().message().contains("matches 2 tests"));
        assert_eq!(read("src/lib.rs").families, [3]);
    }
}
