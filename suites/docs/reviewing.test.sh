#!/usr/bin/env bash
# Runs the commands of docs/guides/reviewing.md in order, and compares the summary with the page.
. suites/docs/page.sh

page=$PWD/docs/guides/reviewing.md
cd "$(mktemp -d)"
put_tripline_on_path "$PWD/bin"

comparison() {
  sed -En 's/\([0-9a-f]{10}\)/(BASE)/; /Against the/,/Verdict/p'
}

examples sh '*' > commands
examples text '*' | comparison > shown
check "the commands succeed" sh -c 'bash -e commands > printed 2>&1 || { cat printed; false; }'
check "the summary is as shown" diff shown <(comparison < printed)
check "the report has the outcomes" grep -F '**fixed**' calc/review.md
