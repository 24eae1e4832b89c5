//! Tests of reading a registry, with the sample kinds of `samples.rs`.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::gate::BoundOperator;
use super::samples::{KINDS, parse};
use super::*;
use crate::base::error::exit;
use crate::base::host::Host;
use crate::base::text::listed;
use crate::model::{Layer, Network};

/// Three lines, so that what a test adds starts on line 4.
const UNIT: &str = "version = 2\n[family.unit]\ntests = [\"tests/*.sh\"]\n";

const FULL: &str = r#"version = 2
discover = ["tests/*.sh"]
changed-ignore = "docs/"
env = { pass = ["RUST_LOG"], set = { TZ = "UTC", LEVEL = 1 } }
protect = { paths = ["~/.myapp"], unattributed = "warn" }

[family.zeta]
tests = ["./tests//é *.sh"]
args = "bash -o 'pipe fail'"
parallel = true
jobs = 2
timeout = "1M 30s"
env = { pass = "APP_*", set = { TZ = "CET" } }
allow = { ports = 5432, write = ["~/.cache/app"] }
layers = { observer = false }

[family.alpha]
kind = "toy"
flavour = "mint"
requires = ["herdr >=0.8", "env:TOKEN"]
labs = ["herdr", "tmux"]
expect-trip = ["leak"]
timeout = "none"

[lane.fast]
families = ["zeta"]
shards = 2

[lane.gated]
families = "alpha"
portable = false
parallel = false
require-layers = ["landlock"]
"#;

#[track_caller]
fn check_refusal(text: &str, line: usize, words: &[&str]) {
    samples::check_refusal(KINDS, text, line, words);
}

#[test]
fn reads_every_kind_of_value() {
    let registry = parse(FULL).unwrap();
    let [zeta, alpha] = &registry.families[..] else { panic!("not two families") };
    assert_eq!(registry.changed_ignore, [Pattern { text: "docs/**".into(), line: 3 }]);
    assert_eq!(registry.protect.tolerated, [Guard::Home, Guard::Checkout, Guard::Session].into());

    assert_eq!(zeta.tests, [Pattern { text: "tests/é *.sh".into(), line: 8 }]);
    assert_eq!(zeta.args, ["bash", "-o", "pipe fail"]);
    assert_eq!((zeta.jobs, zeta.timeout), (Some(2), Some(Duration::from_secs(90))));
    assert_eq!(zeta.env.pass, ["RUST_LOG", "APP_*"]);
    assert_eq!(zeta.env.set, [("LEVEL".into(), "1".into()), ("TZ".into(), "CET".into())].into());
    assert_eq!(
        (&zeta.allow.ports[..], zeta.layers),
        (&[crate::model::PortRange::only(5432)][..], Layer::on_by_default() & !Layer::Observer)
    );

    assert_eq!(listed(alpha.gates()), "herdr >=0.8, env:TOKEN, tmux");
    assert_eq!(alpha.settings.get::<Option<String>>().as_deref(), Some("mint"));
    assert_eq!(alpha.env.pass, ["RUST_LOG", "TOKEN"]);
    assert_eq!(
        (alpha.portable, alpha.parallel, alpha.leaks, alpha.timeout),
        (false, true, Severity::Fail, None)
    );

    let [fast, gated] = &registry.lanes[..] else { panic!("not two lanes") };
    assert_eq!((fast.shard_name(2), fast.serial), ("fast-2of2".into(), false));
    assert_eq!((gated.shard_name(1), gated.serial, &gated.families[..]), ("gated".into(), true, &[1][..]));
    assert_eq!(listed(gated.require_layers.iter()), "landlock");
}

#[test]
fn a_family_is_serial_portable_and_fully_guarded_by_default() {
    let unit = parse(UNIT).unwrap().families.remove(0);
    assert_eq!((unit.kind.name, unit.parallel, unit.portable), ("script", false, true));
    assert_eq!((unit.timeout, unit.leaks), (Some(Duration::from_secs(600)), Severity::Warn));
    assert_eq!(
        (unit.layers, unit.network, unit.allow),
        (Layer::on_by_default(), Network::Guarded, Allow::default())
    );
}

#[test]
fn the_versions_differ_only_in_the_syntax_of_values() {
    let load = |version: u8, text: &str| {
        parse(&text.replace("version = 2", &format!("version = {version}"))).unwrap()
    };
    assert_eq!(format!("{:?}", load(1, FULL).families), format!("{:?}", load(2, FULL).families));

    let text = format!("{UNIT}env.set.PROMPT = '${{USER}}'");
    assert_eq!(load(1, &text).families[0].env.set["PROMPT"], "$${USER}");
    assert_eq!(load(2, &text).families[0].env.set["PROMPT"], "${USER}");
}

#[test]
fn shows_a_bounded_part_of_the_line_with_the_fault_underlined() {
    let message = |line: &str| parse(&format!("{UNIT}{line}\n")).unwrap_err().message();
    assert_eq!(
        message("paralel = true"),
        "families.toml:4: unknown key `paralel`\n 4 | paralel = true\n   | ^^^^^^^"
    );
    assert!(message("exclude = ['日本', '']").ends_with("'']\n   |                    ^^"));
    let long = "'a', ".repeat(10_000);
    assert!(message(&format!("exclude = [{long}'', {long}]")).len() < 400);
}

#[test]
fn refuses_a_bad_line_in_a_family() {
    for (line, words) in [
        ("paralel = true", &["unknown key `paralel`", "did you mean `parallel`?"][..]),
        ("changed_by = ['src/**']", &["did you mean `changed-by`?"]),
        ("needs = ['tmux']", &["did you mean `requires`?"]),
        ("discover = ['x']", &["top of the file"]),
        ("colour = 1", &["the keys here are: kind, tests"]),
        ("kind = 'scirpt'", &["did you mean `script`?"]),
        ("kind = 1", &["a string"]),
        ("flavor = 'mint'", &["did you mean `flavour`?"]),
        ("labs = ['screen']", &["herdr, tmux"]),
        ("expect-trip = 'sesion'", &["did you mean `session`?"]),
        ("layers = { landlok = false }", &["did you mean `landlock`?"]),
        ("parallel = 'true'", &["true or false"]),
        ("parallel = True", &["true or false"]),
        ("jobs = '2'", &["a whole number"]),
        ("jobs = 0", &["at least 1"]),
        ("jobs = 2", &["serial", "parallel = true"]),
        ("exclude = { a = 1 }", &["found a table", "a list"]),
        ("exclude = tests/a.sh", &["quotes"]),
        ("exclude = [“a”]", &["curly quotes"]),
        ("parallel\u{a0}= true", &["U+00A0"]),
        ("tests = ['again']", &["duplicate", "join the two"]),
        ("[family.unit]", &["duplicate", "join the two"]),
        ("<<<<<<< HEAD", &["merge conflict"]),
        (r#"exclude = ["tests\slow.sh"]"#, &["write paths with `/`"]),
        (r"exclude = ['tests\slow.sh']", &["backslash"]),
        ("exclude = ['/tests/a.sh']", &["absolute"]),
        ("exclude = ['!a.sh']", &["`!`"]),
        ("exclude = ['a[']", &["bad glob `a[`"]),
        ("exclude = ['']", &["empty"]),
        ("timeout = 60", &["no unit", "\"60s\""]),
        ("timeout = 'soon'", &["`soon` is not a duration"]),
        ("timeout = '31d'", &["30 days"]),
        ("requires = ['herdr 0.8']", &["bad gate `herdr 0.8`", "herdr >=0.8"]),
        ("requires = ['os:darwin']", &["did you mean `macos`?"]),
        ("requires = ['evn:CI']", &["did you mean `env:`?"]),
        ("requires = ['layer:observr']", &["did you mean `observer`?"]),
        ("in-pane = true", &["needs a lab"]),
        ("in-pane = 'named'", &["a lab of herdr"]),
        ("in-pane = 'yes'", &["true, false or \"named\""]),
        ("expect-trip = ['env']", &["forbid-in-daemons"]),
        ("forbid-in-daemons = ['!A']", &["only exceptions"]),
        ("env = { pass = ['A=1'] }", &["`env.set`"]),
        ("env = { set = { 'A=B' = 1 } }", &["not the name of a variable"]),
        (r#"setup = "a\u0000""#, &["NUL"]),
        ("allow = { ports = [0] }", &["not a port"]),
        ("allow = { ports = [70000] }", &["65535"]),
        ("allow = { write = ['$HOME/x'] }", &["`~/`"]),
        ("flavour = 'mint'", &["no use for `flavour`", "takes it: toy"]),
        ("args = 'make && make test'", &["no shell"]),
        ("args = \"bash 'x\"", &["unclosed quote"]),
        ("[family.other]", &["`other` has no `tests`"]),
        ("[family.-x]", &["start with `-`"]),
        ("[families.other]", &["did you mean `family`?"]),
        ("[lane.empty]", &["`empty` has no `families`"]),
    ] {
        check_refusal(
            &format!("{UNIT}{line}\nportable = true\n").replace("]\nportable = true", "]"),
            4,
            words,
        );
    }
}

#[test]
fn refuses_a_bad_value_of_unattributed() {
    for (value, words) in [
        ("{ sesion = 'warn' }", &["did you mean `session`?"][..]),
        ("{ leak = 'warn' }", &["`leak`", "checkout"]),
        ("'wran'", &["did you mean `warn`?"]),
        ("true", &["a table such as"]),
    ] {
        check_refusal(&format!("{UNIT}[protect]\nunattributed = {value}\n"), 5, words);
    }
}

#[test]
fn refuses_keys_and_lanes_that_do_not_fit_together() {
    for (rest, line, words) in [
        ("leaks = 'warn'\nexpect-trip = 'leak'", 5, &["cannot fire"][..]),
        ("network = 'host'\nexpect-trip = 'network'", 5, &["cannot fire"]),
        ("network = 'private'\nlayers.namespaces = false", 4, &["`namespaces`"]),
        ("network = 'private'\nallow.ports = [80]", 5, &["no outside port"]),
        ("observe-by = 'ptrace'\nlayers.observer = false", 4, &["`observer`"]),
        ("[family.r]\nkind = 'toy'\nflavour = 1", 6, &["a string"]),
        ("[session.tmux]\nprobe = 'tmux ls'", 4, &["always compared"]),
        ("[session.jobs]\nsockets = '/run/a'", 4, &["no `probe`"]),
        ("[session.jobs]\nprobe = ' '", 5, &["empty"]),
        ("[session.jobs]\nprobe = 'ls'\nsocket = '/run/a'", 6, &["did you mean `sockets`?"]),
        ("[session.jobs]\nprobe = 'ls'\nsockets = '@jobs'", 6, &["abstract"]),
        ("[lane.a]\nfamilies = ['uint']", 5, &["did you mean `unit`?"]),
        ("[lane.a]\nfamilies = ['unit',\n  'unit']", 6, &["twice"]),
        ("[lane.a]\nfamilies = 'unit'\nparallel = true", 5, &["`unit` is serial", "lane `a`"]),
        ("requires = 'jq'\n[lane.a]\nfamilies = 'unit'", 6, &["`unit` is not portable", "lane `a`"]),
        ("labs = 'tmux'\n[lane.a]\nfamilies = 'unit'", 6, &["not portable"]),
        ("[lane.a]\nfamilies = 'unit'\nshards = 0", 6, &["from 1 to 256"]),
        ("[lane.a]\nfamilies = 'unit'\nshards = 2\n[lane.a-1of2]\nfamilies = 'unit'", 7, &["like a shard"]),
    ] {
        check_refusal(&format!("{UNIT}{rest}\n"), line, words);
    }
}

#[test]
fn refuses_a_file_that_is_no_whole_registry() {
    check_refusal("", 1, &["empty"]);
    check_refusal("[family.unit]\ntests = 'a'\n", 1, &["`version` is missing"]);
    check_refusal("version = '1'\n", 1, &["version = 2"]);
    check_refusal("version = 1\n", 1, &["without a family"]);
    check_refusal("future = true\nversion = 3\n", 2, &["version 3 is newer", "upgrade"]);
    check_refusal("version = 0\n", 1, &["not a version"]);
    check_refusal(&UNIT[..UNIT.len() - 5], 3, &["cut short"]);
    check_refusal(&format!("{UNIT}x = {}", "[".repeat(100_000)), 4, &["too deeply"]);
    check_refusal(&format!("{UNIT}x = {}", "{a=".repeat(100_000)), 4, &["too deeply"]);
    check_refusal(&format!("{UNIT}{}b = 1\n", "a.".repeat(100_000)), 4, &["too deeply"]);
    check_refusal(&format!("{UNIT}exclude = '{}'\n", "{a,b}".repeat(17)), 4, &["too large"]);
}

fn load(bytes: &[u8]) -> Result<Registry> {
    let project = tempfile::tempdir().unwrap();
    std::fs::write(project.path().join(FILE_NAME), bytes).unwrap();
    std::fs::create_dir(project.path().join("tests")).unwrap();
    Registry::load(&Host { cwd: project.path().join("tests"), ..Host::default() }, None, KINDS)
}

#[test]
fn reads_the_same_registry_however_it_was_saved() {
    let shape =
        |registry: Registry| format!("{:?} {:?} {}", registry.families, registry.lanes, registry.digest);
    let expected = shape(parse(FULL).unwrap());
    for text in [format!("\u{feff}{FULL}"), FULL.replace('\n', "\r\n"), FULL.replace('\n', "\r")] {
        assert_eq!(shape(load(text.as_bytes()).unwrap()), expected);
    }
}

#[test]
fn names_a_wrong_encoding_or_size() {
    let utf16 = format!("\u{feff}{UNIT}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (bytes, expected) in [
        (utf16, "families.toml:1: this line is not UTF-8"),
        ([UNIT.as_bytes(), b"# caf\xe9\n"].concat(), "families.toml:4: this line is not UTF-8"),
        ([UNIT.as_bytes(), &[b'\n'; 1 << 20]].concat(), "the limit is 1 MiB"),
    ] {
        let error = load(&bytes).unwrap_err();
        assert!(error.code() == exit::SETUP && error.message().contains(expected), "{error}");
    }
}

#[test]
fn a_dangling_link_is_not_passed_over_for_a_parents_registry() {
    let outer = tempfile::tempdir().unwrap();
    let cwd = outer.path().join("inner");
    std::fs::write(outer.path().join(FILE_NAME), UNIT).unwrap();
    std::fs::create_dir(&cwd).unwrap();
    std::os::unix::fs::symlink("gone", cwd.join(FILE_NAME)).unwrap();
    let host = Host { cwd, ..Host::default() };
    assert!(Registry::load(&host, None, KINDS).unwrap_err().message().contains("inner/families.toml"));
    assert_eq!(
        Registry::load(&host, Some("..".as_ref()), KINDS).unwrap().root,
        outer.path().canonicalize().unwrap()
    );
}

fn gates() -> impl Strategy<Value = String> {
    let bound = "(<|<=|=|==|>=|>) ?v?[0-9]{1,3}(\\.[0-9]{1,3}){0,2}";
    let program = format!("[a-z][a-z0-9_.-]{{0,8}}( ?{bound}(, ?{bound})?)?");
    let others = "env:[A-Z_]{1,8}(=[a-z:=]{1,4})?|os:(linux|MacOS)(\\|freebsd)?|layer:landlock";
    proptest::string::string_regex(&format!("{program}|{others}")).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_registry_is_read_or_refused_with_a_line_and_a_suggestion(
        at in 0..FULL.len(),
        cut in prop_oneof![0..12_usize, Just(FULL.len())],
        noise in "[\\[\\]{}\"'=.,#\n\\\\é\u{1b}a1 -]{0,4}",
    ) {
        let [start, end] = [at, at + cut].map(|at| FULL.floor_char_boundary(at));
        let text = format!("{}{noise}{}", &FULL[..start], &FULL[end..]);
        if let Err(error) = parse(&text) {
            let line: usize = error.message().split(':').nth(1).unwrap().parse().unwrap();
            prop_assert!((1..=text.lines().count().max(1)).contains(&line), "{error}");
            prop_assert!(error.help.is_some() && !error.to_string().contains('\u{1b}'), "{error}");
        }
    }

    #[test]
    fn a_gate_is_shown_as_it_can_be_written(text in gates()) {
        let gate: Gate = text.parse().unwrap();
        prop_assert_eq!(gate.to_string().parse::<Gate>(), Ok(gate));
    }

    #[test]
    fn a_version_is_below_at_or_above_a_bound(
        version in prop::collection::vec(0..3_u64, 1..4),
        bound in prop::collection::vec(0..3_u64, 1..4),
    ) {
        let admits = |operator| VersionBound { operator, version: bound.clone() }.admits(&version);
        let [below, at, above] = [BoundOperator::Below, BoundOperator::Exactly, BoundOperator::Above].map(admits);
        prop_assert_eq!(u8::from(below) + u8::from(at) + u8::from(above), 1);
        prop_assert_eq!([BoundOperator::AtMost, BoundOperator::AtLeast].map(admits), [!above, !below]);
    }
}
