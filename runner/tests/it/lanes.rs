//! Coverage, shards, timings and `--rerun-failed`.

use serde_json::{Value, json};

use crate::repo::{EVERYTHING, REGISTRY, Repo, UNIT};

const LANES: &str = "requires = ['no-such-tool >=2']
[lane.fast]
families = 'unit'
shards = 2
[lane.gated]
families = 'slow'
portable = false
required = true
";

#[test]
fn coverage_names_every_gap_at_once() {
    Repo::new(REGISTRY).says("tripline test --check-coverage", 0, &["3 tests in 2 families"]);
    let repo = Repo::new(&format!("{REGISTRY}{LANES}"));
    repo.says("tripline test --check-coverage", 0, &["2 lanes"]);
    repo.sh(r#"touch tests/new-a.sh
        printf '[lane.again]\nfamilies = "unit"\n[family.lost]\ntests = "gone/*"\n' >> families.toml"#);
    let gaps = [
        "families.toml:2: tests/new-a.sh is in no family",
        "families.toml:4: family `unit` is in 2 lanes",
        "families.toml:22: family `lost` is in no lane",
        "families.toml:23: `gone/*` matches nothing",
    ];
    repo.says("tripline test --check-coverage", 96, &gaps);
}

#[test]
fn shards_and_the_matrix_follow_the_merged_times() {
    let repo = Repo::new(&format!("{REGISTRY}{LANES}"));
    repo.sh("echo true > tests/unit-c.sh; tripline test --lane fast --json ~/run.json");
    let mut report: Value = serde_json::from_str(&repo.sh("cat ~/run.json")).unwrap();
    for test in report["tests"].as_array_mut().unwrap() {
        test["duration_ms"] = json!(if test["id"] == "tests/unit-c.sh" { 900 } else { 100 });
    }
    repo.sh(&format!("cat > ~/run.json <<'END'\n{report}\nEND\ntripline merge ~/run.json --update-timings"));
    assert_eq!(repo.listed("tripline test --list --lane fast-2of2"), UNIT);

    let matrix: Value = serde_json::from_str(&repo.sh("tripline test --list-lanes --format github")).unwrap();
    let jobs = matrix["include"].as_array().unwrap();
    let rows = jobs.iter().map(|job| json!([job["lane"], job["tests"], job["estimated_ms"], job["gates"]]));
    let expected = json!([
        ["fast-1of2", 1, 900, []],
        ["fast-2of2", 2, 200, []],
        ["gated", 1, 100, ["no-such-tool >=2"]]
    ]);
    assert_eq!(rows.collect::<Value>(), expected);
    let plain: Value = serde_json::from_str(&repo.sh("tripline test --list-lanes --format json")).unwrap();
    assert_eq!(plain, json!({ "version": 1, "lanes": jobs }));
}

#[test]
fn merge_refuses_shards_of_different_timings_or_tests() {
    let repo = Repo::new(&format!("{REGISTRY}{LANES}"));
    let second = "tripline test --lane fast-2of2 --json ~/2.json; tripline merge ~/1.json ~/2.json";
    repo.sh(&format!("tripline test --lane fast-1of2 --json ~/1.json; {second} --update-timings"));
    repo.says(second, 96, &["different plans"]);
    repo.says(
        &format!("rm families.timings.json; echo true > tests/unit-c.sh; echo unit-c.sh > .git/info/exclude; {second}"),
        96,
        &["other tests"],
    );
}

#[test]
fn every_shard_of_a_required_lane_fails_where_a_family_cannot_be_listed() {
    let family = "[family.rust]\nkind = 'cargo'\nrequires = 'no-such-tool'\n";
    let lane = "[lane.ci]\nfamilies = ['unit', 'rust']\nportable = false\nrequired = true\nshards = 2";
    let repo = Repo::new(&format!("{REGISTRY}{family}{lane}"));
    repo.says("tripline test --lane ci-1of2", 100, &["no-such-tool"]);
    repo.says("tripline test --lane ci-2of2", 100, &["no-such-tool"]);
    repo.sh("tripline test --lane ci-1of2 --exclude-family rust");
}

#[test]
fn a_lane_that_is_not_parallel_runs_one_test_at_a_time() {
    let repo = Repo::new(&format!("{REGISTRY}[lane.ci]\nfamilies = 'unit'\nparallel = false"));
    let script = "mkdir -p build; mkdir build/lock && sleep 0.3 && rmdir build/lock";
    repo.sh(&format!("for test in {UNIT}; do echo '{script}' > $test; done; tripline test --lane ci -j 2"));
}

#[test]
fn reruns_what_failed_until_it_passes() {
    let repo = Repo::new(REGISTRY);
    let failed = "tripline test --list --rerun-failed";
    repo.says(failed, 4, &["no record"]);
    repo.says(&format!("for test in {EVERYTHING}; do echo false > $test; done; tripline test"), 100, &[]);
    repo.sh("git checkout -q .; tripline test tests/slow-a.sh");
    assert_eq!(repo.listed(failed), UNIT);
    repo.sh("tripline test --rerun-failed");
    repo.says("tripline test --rerun-failed", 0, &["0 tests failed"]);
}

#[test]
fn the_record_of_failures_never_shows_in_git_or_fails_a_run() {
    let repo = Repo::new(REGISTRY);
    repo.sh("XDG_CACHE_HOME=$PWD/.cache tripline test; ls .cache/tripline/*.json");
    assert_eq!(repo.sh("git status --porcelain"), "");
    repo.sh("XDG_CACHE_HOME=/dev/null/cache tripline test");
}

#[test]
fn a_required_lane_fails_with_a_family_that_matches_nothing() {
    let registry = |keys: &str| {
        format!(
            "{REGISTRY}[family.odd]\n{keys}\n[lane.ci]\nfamilies = ['slow', 'odd']\nrequired = true\nshards = 2"
        )
    };
    for keys in ["tests = 'old/*.sh'", "tests = 'old/*.sh'\nremainder = true"] {
        let repo = Repo::new(&registry(keys));
        for lane in ["ci", "ci-1of2", "ci-2of2"] {
            repo.says(
                &format!("tripline test --lane {lane}"),
                100,
                &["family `odd` of a required lane has no test"],
            );
        }
        repo.sh("tripline test --lane ci --exclude-family odd");
    }
    // Neither an empty shard nor a remainder that is left nothing is such a family.
    Repo::new(&registry("tests = 'tests/*.sh'\nremainder = true"))
        .sh("tripline test --lane ci-1of2; tripline test --lane ci-2of2");
}

#[test]
fn a_skipped_part_of_a_script_fails_no_required_lane() {
    let repo = Repo::new(&format!("{REGISTRY}[lane.ci]\nfamilies = 'slow'\nrequired = true"));
    repo.sh("echo 'echo ok; echo \"ok # SKIP no jq\"' > tests/slow-a.sh; tripline test --lane ci --fail-on-gate-skip");
    repo.says("tripline test --fail-on-gate-skip 'no jq'", 100, &["no jq"]);
}

#[test]
fn a_registry_without_lanes_gives_github_no_empty_matrix() {
    let matrix = "tripline test --list-lanes --format github";
    for gate in ["", "requires = ['no-such-tool']\n"] {
        let repo = Repo::new(&format!("{REGISTRY}{gate}"));
        repo.says(matrix, 96, &["has no lane"]);
        let follow_help =
            format!("echo [lane] >> families.toml; {matrix} 2>&1 | cut -s -d'`' -f2 >> families.toml");
        repo.says(&format!("{follow_help}; {matrix}"), 0, &[r#""lane":"all""#]);
    }
}
