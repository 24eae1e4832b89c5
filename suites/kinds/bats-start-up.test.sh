#!/usr/bin/env bash
# When start-up outweighs the tests, the run names the line that would save it.
. suites/lib/kinds.sh
{ echo 'setup_file() { sleep 1; }'; printf '@test "%s" { true; }\n' a b c d; } | put tests/a.bats
register '[family.sh]' 'kind = "bats"' 'tests = ["tests/*.bats"]' 'parallel = true'
check 'a slow setup_file gets the line' exits 0 "with \`per = \"file\"\` in [family.sh]" tested
