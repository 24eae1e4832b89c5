//! What holds for the registered kinds together.

use std::collections::BTreeSet;
use std::path::Path;

use super::*;
use crate::config::samples::check_refusal;
use crate::config::{FILE_NAME, Registry};

fn family(keys: &str) -> String {
    format!("version = 2\n[family.a]\n{keys}\n")
}

#[test]
fn each_kind_has_a_name_of_its_own_and_script_is_the_default() {
    let names: Vec<&str> = syntaxes().iter().map(|syntax| syntax.name).collect();
    assert_eq!(BTreeSet::from_iter(&names).len(), names.len());
    assert_eq!(names[0], "script");
}

#[test]
fn reads_the_keys_of_each_kind() {
    for (keys, words, is_parallel) in [
        ("tests = 'a'\ninterpreter = \"bash -o 'pipe fail'\"\nargs = 'x'", "bash|-o|pipe fail|x", false),
        ("kind = 'command'\ncommand = ['make', 'test']", "make|test", false),
        ("kind = 'bats'\ntests = 'a'\ncommand = 'bin/bats'\nper = 'file'", "bin/bats", false),
        ("kind = 'pytest'\ntests = 'a'\ncommand = 'uv run pytest'\nmarkers = 'a'", "uv|run|pytest", false),
        ("kind = 'cargo'\nall-features = true\nargs = 'x'", "x", true),
        ("kind = 'node'\nscript = \"c8 mocha 'a b'\"", "c8|mocha|a b", false),
    ] {
        let registry = Registry::parse(&family(keys), Path::new(FILE_NAME), &syntaxes()).unwrap();
        let family = &registry.families[0];
        assert_eq!((&*configured_words(family).join("|"), family.parallel), (words, is_parallel));
    }
}

#[test]
fn refuses_keys_that_do_not_fit_the_kind() {
    for (keys, line, words) in [
        ("kind = 'pytets'", 3, &["did you mean `pytest`?"][..]),
        (
            "tests = 'a'\nmarkers = 'slow'",
            4,
            &["a script family has no use for `markers`", "takes it: pytest"],
        ),
        ("tests = 'a'\nmarkrs = 'slow'", 4, &["unknown key `markrs`", "did you mean `markers`?"]),
        ("kind = 'cargo'\nall_features = true", 4, &["did you mean `all-features`?"]),
        ("kind = 'cargo'\nall-features = 'yes'", 4, &["true or false"]),
        ("kind = 'cargo'\ncommand = 'x'", 4, &["takes it: script, pytest, bats, command"]),
        ("kind = 'cargo'\ntargets = ['tests:*']", 4, &["did you mean `test:*`?"]),
        ("kind = 'pytest'\ninterpreter = 'python3'", 4, &["name the whole command"]),
        ("kind = 'bats'\ntests = 'a'\nper = 'fiel'", 5, &["did you mean `file`?"]),
        ("kind = 'bats'", 2, &["`a` has no `tests`"]),
        ("kind = 'command'", 2, &["`a` has no `command`"]),
        ("kind = 'command'\ntests = 'a'", 4, &["no use for `tests`", "script, cargo, go, pytest, bats"]),
        ("kind = 'node'\nscript = 'tsc && jest'", 4, &["cannot have `&&`", "`before`"]),
        ("kind = 'node'\nscript = 'A=1 jest'", 4, &["cannot have `A=1`", "`env.set`"]),
        ("kind = 'node'\nscript = 'npm test'", 4, &["starts none of vitest"]),
        ("kind = 'pytest'\ntests = 'a'\nsetup = 'x'\nreuse-process = true", 6, &["share no process"]),
        ("kind = 'node'\nscript = 'jest'\nlock = 'x'\nreuse-process = true", 6, &["share no start"]),
        ("kind = 'node'\nreuse-process = true", 4, &["share no start"]),
        ("command = 'make'", 2, &["no `tests`", "kind = \"command\""]),
        ("tests = 'a'\ncommand = []", 4, &["no program"]),
        ("tests = 'a'\ncommand = 'sh'\ninterpreter = 'sh'", 5, &["two spellings"]),
    ] {
        check_refusal(&syntaxes(), &family(keys), line, words);
    }
}
