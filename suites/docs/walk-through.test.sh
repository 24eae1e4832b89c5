#!/usr/bin/env bash
# Runs the commands of docs/start/walk-through.md in order, and compares what they print with the page.
. suites/docs/page.sh

page=$PWD/docs/start/walk-through.md
cd "$(mktemp -d)"
put_tripline_on_path "$PWD/bin"

# Leaves out what differs between runs and hosts.
steady() {
  sed -E 's/\[ *[0-9.]+s\]/[TIME]/; s/up to [0-9]+ at once.*//; s/cargo xtask/tripline/; s/; without (namespaces|landlock).*//' |
    sed -E 's/tl-lab-test-[0-9a-f]+/LAB/; /^    │ [^ ]*[$#]$/d'
}

examples sh '*' > commands
examples text '*' | steady > shown
check "the commands succeed" sh -c 'bash -e commands > printed 2>&1 || { cat printed; false; }'
check "and print what the page shows" diff shown <(steady < printed)
