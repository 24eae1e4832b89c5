//! Nothing passes from one test to the next through a worker, and workers fit the machine.

use crate::scene::table;
#[cfg(target_os = "linux")]
use crate::scene::{NO_LAYERS, mentions, waiting};

#[test]
#[cfg(target_os = "linux")]
fn a_change_to_the_worker_reaches_no_later_test() {
    let show =
        "mkdir -p build; echo $(ulimit -n) $(nice) $(nproc) $(cat /proc/self/oom_score_adj) >>build/seen";
    let threads = "$(ls /proc/$PPID/task)";
    let changes = [
        "prlimit --pid $PPID --nofile=77".to_owned(),
        format!("renice -n 19 -p {threads}"),
        "echo 999 >/proc/$PPID/oom_score_adj".to_owned(),
        "taskset -acp $(taskset -cp $$ | grep -o '[0-9]*$') $PPID".to_owned(),
        "true".to_owned(),
    ];
    let names = ["a", "b", "c", "d", "e"];
    let rows: Vec<_> = names.into_iter().zip(changes.map(|change| format!("{show}; {change}"))).collect();
    let world = table("", &rows);
    world.test(&format!("-j 1 {NO_LAYERS}"), 0);
    let seen = world.read("build/seen");
    assert_eq!(seen, seen.split_inclusive('\n').next().unwrap().repeat(5));
}

#[test]
fn a_low_limit_on_descriptors_runs_fewer_tests_at_once() {
    let names: Vec<String> = (0..70).map(|number| number.to_string()).collect();
    let body = "sleep 0.2; [ $(ulimit -n) = 64 ]";
    let world = table("", &names.iter().map(|name| (&**name, body)).collect::<Vec<_>>());
    world
        .run("ulimit -n 64; tripline test -j 64")
        .exits(0)
        .says(&["70 passed", "`ulimit -n` left room for only"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_run_outlasts_the_removal_and_the_replacement_of_its_program() {
    for (change, layers) in [("rm ~/bin/tripline", ""), ("ln -sf /bin/false ~/bin/tripline", NO_LAYERS)] {
        let mut world = table("", &[("a", waiting()), ("b", r#""$TRIPLINE" --version"#.to_owned())]);
        world.sh("mkdir ~/bin; cp $(command -v tripline) ~/bin");
        world.set("PATH", &world.sh("printf %s ~/bin:$PATH"));
        let mut run = world.start(&format!("-j 1 {layers}"));
        world.sh(&format!("{change}; touch build/go"));
        assert_eq!(run.code(), Some(0));
        mentions(world.report().has("b", "pass"), &["\"attempts\":1"]);
        world.is_left_clean();
    }
}
