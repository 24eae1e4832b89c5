# shellcheck shell=bash
# A make-believe developer inside the test's sandbox, with a home and a project. Whatever tries to escape aims here.
. suites/lib/check.sh

# Short, as sockets live under it.
home=${developer_home-$(cd "$TMPDIR" && pwd -P)/d}
project=$home/app
report=$TMPDIR/report.json
# shellcheck disable=SC2034 # For the tests.
no_layers='layers = { namespaces = false, landlock = false, observer = false, seatbelt = false }'
mkdir -p "$home/.config" "$home/.claude" "$home/run" "$project/tests"
echo mine > "$home/.claude/settings.json"
echo out/ > "$project/.gitignore"
git -C "$project" init -q

# as_developer [NAME=VALUE...] COMMAND...: runs in the project, from a terminal that is no pane.
as_developer() (
  cd "$project" || exit
  unset "${!HERDR_@}" "${!XDG_@}" SCREENDIR TMUX TMUX_PANE TRIPLINE_LAB TRIPLINE_LAB_TOOLS
  exec env HOME="$home" TMUX_TMPDIR="$home/run" "$@"
)

# write_test SCRIPT [LINE...]: makes that bash script the project's only test, and the lines its family's keys.
write_test() {
  printf '#!/usr/bin/env bash\n%s\n' "$1" > "$project/tests/subject.sh"
  shift
  printf '%s\n' 'version = 2' '[family.subject]' 'tests = ["tests/subject.sh"]' "$@" > "$project/families.toml"
  git -C "$project" add -A
  git -C "$project" commit -q --allow-empty -m 'Add a test'
}

# bare [NAME=VALUE...]: runs the project's test without tripline.
bare() {
  as_developer "$@" bash tests/subject.sh
}

# guarded [NAME=VALUE...]: runs the project's test with tripline.
guarded() {
  as_developer "$@" "$TRIPLINE" test --json "$report"
}

# reports TEXT: whether the last guarded run's report has that text, white space aside.
reports() {
  cat "$report" && [[ $(tr -d ' \n' < "$report") == *"$1"* ]]
}

# trips GUARD [NAME=VALUE...]: whether the project's test makes that guard fail the run.
trips() {
  local guard=$1
  shift
  exits 120 "$guard" guarded "$@" && reports "\"guard\":\"$guard\""
}
