//! For random suites and random edits, `--cached` gives the verdicts of a full run.

use fastrand::Rng;

use super::{observe, settle};
use crate::scene::table;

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
    let (mut hits, mut changed_verdicts) = (0, 0);
    for seed in SEEDS {
        let random = &mut Rng::with_seed(seed);
        let names = Vec::from_iter((0..TESTS).map(|number| number.to_string()));
        let mut script = || {
            let [first, second] = [(); 2]
                .map(|()| format!("{} {{ {}; }}", random.choice(["", "!"]).unwrap(), pick(random, CHECKS)));
            format!("{first} {} {second}", random.choice(["&&", "||"]).unwrap())
        };
        let mut rows = Vec::from_iter(names.iter().map(|name| (&**name, script())));
        rows.push(("red", "false".to_owned()));
        let world = table("", &rows);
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
                    world.read(test["id"].as_str().unwrap())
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
