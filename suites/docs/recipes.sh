# shellcheck shell=bash disable=SC2034 # For the tests.
# For tests that follow docs/guides/recipes.md in a make-believe project.
. suites/docs/page.sh
. suites/lib/kinds.sh
page=$PWD/docs/guides/recipes.md
put_tripline_on_path "$TMPDIR/bin"

# follow HEADING: runs the commands under that heading in the project.
follow() {
  local commands
  commands=$(examples sh "$1") && as_developer bash -ec "$commands"
}
