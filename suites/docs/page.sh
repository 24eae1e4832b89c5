# shellcheck shell=bash
# For tests that run the examples of a page. Source it from the top of the repository.
. suites/lib/check.sh

page=$PWD/docs/guides/ci.md

# examples LANGUAGE HEADING: the code blocks of that language under that heading, or `*` for all. Fails if there is none.
examples() {
  awk -v fence="\`\`\`$1" -v wanted="$2" '
    /^```/ { taking = !inside && $0 == fence && (wanted == "*" || heading == wanted); inside = !inside; next }
    !inside && sub(/^#+ /, "") { heading = $0 }
    taking { print; found = 1 }
    END { exit !found }
  ' "$page"
}

put_tripline_on_path() {
  mkdir "$1"
  ln -s "$TRIPLINE" "$1/tripline"
  PATH=$1:$PATH
}

# make_example_project DIRECTORY: a repository with the page's registry. Each test adds its name to reports/ran.
make_example_project() {
  local name
  mkdir -p "$1/tests"
  examples toml CI > "$1/families.toml"
  echo reports/ > "$1/.gitignore"
  for name in unit-a unit-b unit-c unit-d install-a; do
    printf '#!/bin/sh\nmkdir -p reports\necho tests/%s.test.sh >> reports/ran\n' "$name" > "$1/tests/$name.test.sh"
  done
  git -C "$1" init -q
  git -C "$1" add -A
  git -C "$1" commit -qm 'Add tests'
}
