//! For random suites and random edits, `--cached` gives the verdicts of a full run.

use fastrand::Rng;

use super::{observe, settle};
use crate::scene::table;
use crate::support::World;

const SEEDS: std::ops::Range<u64> = 0..4;
const TESTS: usize = 12;
const ROUNDS: usize = 8;
const PATHS: &[&str] = &["d/a", "d/b", "d/s", "d/s/a", "d/t/a", "d/l", "d/l/a", "d/s/../a", "../outside/a"];
/// `P` and `Q` stand for paths.
#[rustfmt::skip]
const CHECKS: &[&str] = &[
    "[ -e P ]", "[ -d P ]", "[ -x P ]", "[ -L P ]", "[ -s P ]", "grep -qs 0 P", "cmp -s P Q", "./P", ". ./P",
    "(cd P && [ -e a ])", "ls P | grep -q a", "grep -qrs 1 d", "readlink P | grep -q s",
    "ln -sfn $PWD/P ~/l && grep -qs 0 ~/l && rm ~/l", "cp -rL P ~/c && grep -qr 0 ~/c",
];
#[rustfmt::skip]
const EDITS: &[&str] = &[
    "echo true 0 >P", "echo false 1 >P", ": >P", "rm -r P", "mkdir -p P", "chmod +x P", "chmod 644 P/a",
    "mv -T P Q", "rm -r P; ln -s $PWD/Q P", "rm -r d/l; ln -s s d/l", "cp -p P ~/was; tr 01 10 <~/was >P; touch -r ~/was P",
];

fn pick(random: &mut Rng, lines: &[&str]) -> String {
    let [p, q] = [(); 2].map(|()| random.choice(PATHS).unwrap());
    random.choice(lines).unwrap().replace("$PWD", "$\0").replace('P', p).replace('Q', q).replace('\0', "PWD")
}

#[test]
#[ignore = "needs the observer"]
fn no_verdict_differs_from_a_full_runs() {
    compare_with_full_runs(SEEDS, |random| {
        let names = Vec::from_iter((0..TESTS).map(|number| number.to_string()));
        let mut script = || {
            let [first, second] = [(); 2]
                .map(|()| format!("{} {{ {}; }}", random.choice(["", "!"]).unwrap(), pick(random, CHECKS)));
            format!("{first} {} {second}", random.choice(["&&", "||"]).unwrap())
        };
        let mut rows = Vec::from_iter(names.iter().map(|name| (&**name, script())));
        rows.push(("red", "false".to_owned()));
        table("", &rows)
    });
}

/// The process remembers each check's answer, so only the first test to ask reads anything. Each test also goes by the
/// answer of the one before it in its file, and some checks leave a file that ends the process.
#[test]
#[ignore = "needs the observer and pytest"]
fn no_verdict_differs_where_pytest_shares_a_process() {
    compare_with_full_runs(0..2, |random| {
        let world = table("", &[("unused", "true")]);
        world.registry("[family.py]\nkind = 'pytest'\ntests = ['tests/test_*.py']\n");
        world.write(
            "tests/shared.py",
            "import functools, os\nholds = functools.cache(lambda line: os.system(line) == 0)\n",
        );
        world.write("tests/test_0_red.py", "def test_red(): assert False\n");
        let checks = Vec::from_iter((0..TESTS).map(|_| pick(random, CHECKS)));
        for file in 1..=TESTS {
            let mut text = "from shared import holds\nanswers = [False]\n".to_owned();
            for test in 0..3 {
                let (check, negation) =
                    (random.choice(&checks).unwrap(), random.choice(["", "not"]).unwrap());
                text += &format!(
                    "def test_{test}():\n    answers.append({negation} holds({check:?}))\n    assert any(answers[-2:])\n"
                );
            }
            world.write(format!("tests/test_{file}.py"), &text);
        }
        world
    });
}

/// `make_suite` must give a project with a test that always fails.
fn compare_with_full_runs(seeds: std::ops::Range<u64>, make_suite: impl Fn(&mut Rng) -> World) {
    let (mut hits, mut changed_verdicts) = (0, 0);
    for seed in seeds {
        let random = &mut Rng::with_seed(seed);
        let world = make_suite(random);
        world.sh("mkdir -p d/s d/t ../outside; echo true 0 | tee d/a d/s/a ../outside/a; ln -s t d/l");
        let (mut edits, mut earlier) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            settle();
            let cached = observe(&world, "--cached", 100);
            // With a store of its own, so that the cached runs learn nothing from its failures.
            world.run("XDG_CACHE_HOME=~/full tripline test --json ../../report.json").exits(100);
            let full = Vec::from_iter(world.report().tests().iter().map(|test| test["status"].clone()));
            for (test, full) in cached.tests().iter().zip(&full) {
                let is_hit = test["status"] == "cached";
                hits += usize::from(is_hit);
                assert_eq!(
                    *full,
                    if is_hit { "pass" } else { test["status"].as_str().unwrap() },
                    "seed {seed}: {} after {edits:#?}",
                    test["id"]
                );
            }
            changed_verdicts += full.iter().zip(&earlier).filter(|(now, then)| now != then).count();
            earlier = full;
            for _ in 0..3 {
                edits.push(pick(random, EDITS));
                world.run(edits.last().unwrap());
            }
        }
    }
    assert!(
        hits > 50 && changed_verdicts > 20,
        "{hits} hits and {changed_verdicts} changes prove too little"
    );
}
