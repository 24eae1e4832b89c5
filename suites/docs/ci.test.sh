#!/usr/bin/env bash
# Runs the examples of docs/guides/ci.md in a scratch project. The ssh-gated family runs the one that needs ssh.
. suites/docs/page.sh

scratch=$(mktemp -d)
put_tripline_on_path "$scratch/bin"
make_example_project "$scratch/app"
cd "$scratch/app"

run_section() {
  local commands
  commands=$(examples sh "$1") && bash -ec "$commands"
}

# Runs the commands of a CI file in order, each as often as the CI system would, and expects a merge among them.
run_ci_file() {
  local yaml line script='' shards
  yaml=$(examples yaml "$1") || return
  shards=$(sed -n 's/^ *parallel: //p' <<< "$yaml")
  while IFS= read -r line; do
    case $line in
      *\$LANE*) line="for LANE in \$(grep -o '\"lane\":\"[^\"]*' \"\$GITHUB_OUTPUT\" | cut -d'\"' -f4); do $line; done" ;;
      *CI_NODE_INDEX*) line="for CI_NODE_INDEX in \$(seq $shards); do $line; done" ;;
    esac
    script+=$line$'\n'
  done <<< "$(grep -E 'tripline |GITHUB_OUTPUT' <<< "$yaml" | sed -E 's/^ *(- )?(run: )?//')"
  rm -rf reports
  CI_NODE_TOTAL=$shards GITHUB_OUTPUT=$scratch/output bash -exc "$script" && [ -s "$2" ]
}

echo 1..9
check "coverage" run_section 'Checking that every test runs'
check "lanes and shards" run_section 'Lanes and shards'
check "a wrong number of shards is refused" exits 2 1of3 tripline test --lane portable-parallel-1of3
check "merging" run_section Merging
check "--all-lanes misses a lane" exits 96 gated tripline merge reports/portable-*.json --all-lanes
check "timings" run_section Timings
check "the timings are where the page says" grep -q unit-a families.timings.json
check "GitHub Actions" run_ci_file 'GitHub Actions' reports/index.html
check "GitLab CI" run_ci_file 'GitLab CI' reports/junit.xml
