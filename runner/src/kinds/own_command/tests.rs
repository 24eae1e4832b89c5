use std::os::unix::fs::PermissionsExt;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// What `init` plans for a project with these files, in which a line `-- PATH` starts each.
fn planned(archive: &str) -> String {
    let scratch = tempfile::Builder::new().prefix("a [b] ").tempdir().unwrap();
    let usual = "-- tests/t01-a.sh\nwork\n-- tests/t02-b.sh\nwork\n-- test/a.bats\n\n-- test/deep/b.bats\n";
    for part in format!("\n{usual}\n{archive}").split("\n-- ").skip(1) {
        let (path, text) = part.split_once('\n').unwrap();
        let path = scratch.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text).unwrap();
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
    }
    let host = Host { env: [("PATH".into(), "/no/folder".into())].into(), ..Host::default() };
    let own = OwnCommand::find(scratch.path(), &host);
    let plan = ShellPlan::of(&own, &[]);
    if let Some(why) = plan.whole_because {
        return format!("{} stays whole: {why}", own.shown());
    }
    let mut parts = Vec::new();
    for run in &plan.runs {
        parts.extend(run.files.iter().map(|(file, _)| file.display().to_string()));
        parts.extend(run.lines.iter().map(|line| line.replace('"', "")));
    }
    parts.extend(plan.suites.concat().iter().map(|line| line.replace('"', "")));
    parts.join("; ")
}

const BOTH: &str = "tests/t01-a.sh; tests/t02-b.sh";

#[test]
fn scripts_start_as_the_makefile_starts_them() {
    for (makefile, keys) in [
        ("test:\n\tcd tests && ./t01-a.sh && ./t02-b.sh", "; cwd = tests"),
        ("T = $(sort $(wildcard tests/t*.sh))\ntest: $(T)\n$(T):\n\t@$@ $(OPTIONS)", ""),
        (
            "T := $(wildcard tests/*.sh)\ntest: $(T:.sh=.run)\n%.run: %.sh\n\tbash -e $<",
            "; command = [bash, -e]",
        ),
        (
            "check: lint\n\tfor t in tests/t*; do \\\n\t  sh $$t -v || exit 1; \\\n\tdone\nlint:\n\tspell",
            "; command = [sh]; args = [-v]",
        ),
        (
            "export A = $(CURDIR)/bin\ntest:\n\tcd tests; B=$$PWD; export B; for t in t*.sh; do ./$$t; done",
            "; cwd = tests; env.set = { A = ${PWD}/../bin, B = ${PWD} }",
        ),
        (
            "-include none.mk none/*.mk a.d\ntest:\n\t$(MAKE) -C tests\n-- a.d\n\n\
             -- tests/Makefile\nT = $(wildcard t*.sh)\n\
             all: $(T) clean\n$(T):\n\t@echo $@; '$(SHELL)' $@\nclean:\n\t$(RM) -r out",
            "; cwd = tests; command = [/bin/sh]",
        ),
        ("test:\n\tfor t in tests/*; do [ -x $$t ] || continue; if ! $$t; then exit 1; fi; done", ""),
        (
            "ifdef SLOW\nS = zsh\nelse\nS = dash\nendif\ntest:\n\t$(foreach t,$(shell ls tests/*.sh),$(S) $t;)",
            "; command = [dash]",
        ),
    ] {
        assert_eq!(planned(&format!("-- Makefile\n{makefile}\n")), format!("{BOTH}{keys}"), "{makefile}");
    }
}

#[test]
fn bats_starts_as_the_project_starts_it() {
    for (archive, expected) in [
        (
            "-- script/test\n#!/bin/bash\nset -e\ncd \"${0%/*}/..\"\nexec bats ${CI:+--tap} \"${@:-test}\"",
            "test/a.bats",
        ),
        (
            "-- justfile\nrunner := 'lib/bats'\ntest *more: lint\n  {{runner}} -r test {{more}}\nlint:\n  spell",
            "test/a.bats; test/deep/b.bats; command = [lib/bats]",
        ),
        (
            "-- package.json\n{\"scripts\": {\"test\": \"npm run unit\", \"unit\": \"bats test/*.bats\"}}",
            "test/a.bats; env.set = { PATH = ${PWD}/node_modules/.bin:${PATH} }",
        ),
        (
            "-- run_tests.sh\nhere=$(cd \"$(dirname \"$0\")\" && pwd)\nmain() {\n\
             if [ $# -eq 0 ]; then set -- deep; fi\n\
             cd \"$here/test\"\n \"$here/lib/bats\" \"$@\"\n}\nmain \"$@\"",
            "test/deep/b.bats; cwd = test; command = [./../lib/bats]",
        ),
        (
            "-- Makefile\ntest:\n\tbats test\n\ttest/smoke.sh x\n-- test/smoke.sh\nwork",
            "test/a.bats; command = [test/smoke.sh, x]",
        ),
    ] {
        assert_eq!(planned(archive), expected, "{archive}");
    }
}

#[test]
fn whatever_is_not_certain_stays_whole() {
    for (recipe, why) in [
        ("./prepare && bats test", "cannot tell what `./prepare` does"),
        ("tests/t01-a.sh > out", "just how"),
        ("cd $$(mktemp -d) && bats test", "apart"),
        ("A=$(shell hostname) bats test", "just how"),
        ("sh tests/t01-a.sh; zsh tests/t01-a.sh", "more than once"),
        ("bats --new-option test", "apart"),
        ("if grep -q a b; then tests/t01-a.sh; fi", "apart"),
        ("$(MAKE) install\n\tbats test\ninstall:\n\tcp a /usr/bin", "`cp a /usr/bin`"),
        ("$(MAKE) build\n\tbats test\nbuild:\n\tcp a ~/bin", "`cp a $HOME/bin`"),
        ("$(MAKE) test", "make test"),
        ("$(A)\nA = $(A) $(A)", "too much"),
        // No build becomes a `before`.
        ("bats test\ntest: out\nout:\n\trm -rf $(HOME)/a\n\tmkdir out", "`mkdir out`"),
        ("bats test\ntest: rc\nrc:\n\techo a > ~/rc", "`echo a`"),
        ("bats test\ntest: build\nbuild:\n\tcc -o ~/bin/a a.c", "`cc -o $HOME/bin/a a.c`"),
        // A part of the makefile is not read.
        ("bats test\ninclude mk/*.mk\n-- mk/a.mk", "did not read `mk/*.mk`"),
        ("bats test\n-include mk/*.mk\n-- mk/a.mk", "did not read `mk/*.mk`"),
        ("bats test\n-include .env\n-- .env", "did not read `.env`"),
        ("bats test\n-include ../a.mk", "did not read"),
        ("bats test\nA := $(foreach a,b,$(eval test: more))", "did not read `$(eval ...)`"),
        ("bats test\nRULE = test: more\n$(RULE)", "did not read `$(RULE)`"),
        // A test is no chore.
        ("bats test\ntest: test-format\ntest-format:\n\tcompare", "`compare`"),
        // The command asserts something itself.
        ("bats test\n\ttest ! -f leftover", "`test ! -f leftover`"),
        ("bats test\n\t[ ! -f leftover ] || exit 1", "leftover"),
        ("bats test\n\tout=$$(verify)", "`verify`"),
        ("tests/all_test.sh\n-- tests/all_test.sh\ntests/t01-a.sh; [ a = a ]", "`[ a = a ]`"),
        ("! tests/t01-a.sh", "apart"),
        ("! tests/t01-a.sh; tests/t02-b.sh", "just how"),
        ("@-tests/t01-a.sh", "just how"),
        ("tests/t01-a.sh || true", "just how"),
        // The reading would not end.
        ("bats test\ninclude Makefile Makefile", "did not read `Makefile`"),
        ("just a\n-- justfile\na: a a\n  bats test", "`just a`"),
        (
            "bats test\nA = aaaaaaaaaaaaaaaa\nF = $(subst a,$1,$1)\nB := $(call F,$(call F,$(call F,$A)))",
            "too much",
        ),
        (
            "./run\n-- run\na=a; for i in 1 2 3 4 5 6 7 8; do a=$a$a$a$a$a$a$a$a$a$a$a$a$a$a$a$a; done",
            "too much",
        ),
    ] {
        let plan = planned(&format!("-- Makefile\ntest:\n\t{recipe}\n"));
        assert!(plan.starts_with("make test stays whole: ") && plan.contains(why), "{recipe}: {plan}");
    }
}

#[test]
fn a_rule_that_only_checks_the_sources_is_not_the_command() {
    for recipe in ["shellcheck tests/*.sh", "./find-dependencies"] {
        assert_eq!(
            planned(&format!("-- Makefile\ncheck:\n\t{recipe}\n-- test/run\nbats test")),
            "test/a.bats"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn any_text_ends_and_keeps_the_step_before_it(
        text in r#"(a|é| |\n\t|if |; |\$|\$\$|[;&|(){}<>`'"\\#=:%*,~-]){0,40}"#
    ) {
        let plan = planned(&format!("-- Makefile\ntest:\n\tfirst\n\techo {text}\n"));
        prop_assert!(plan.contains("`first`"), "{}", plan);
    }
}
