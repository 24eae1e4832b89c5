#!/usr/bin/env bash
# With only the model on PATH, this repository's real-herdr-gated family skips, and its lane fails.
. suites/lib/model.sh

cp -R families.toml suites "$project"
real=(as_developer "$TRIPLINE" test --json "$report")

check "the family skips, and says how to install herdr" exits 4 herdr.dev "${real[@]}" --family real-herdr-gated
check "its tests are skips" reports '"status":"skip"'
check "none of them passes" lacks '"pass"' "$report"
check "the required lane fails" exits 100 herdr "${real[@]}" --lane real-herdr-gated
