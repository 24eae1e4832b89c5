# shellcheck shell=bash
# Projects whose tests belong to another runner.
. suites/lib/developer.sh

# put FILE: writes standard input to that file of the project.
put() {
  mkdir -p "$(dirname "$project/$1")"
  cat > "$project/$1"
}

# register LINE...: makes the lines the project's registry, and commits everything.
register() {
  printf '%s\n' 'version = 2' "$@" | put families.toml
  git -C "$project" add -A
  git -C "$project" commit -q --allow-empty -m 'Register the tests'
}

# verdict ID FAMILY STATUS: checks one test of the last guarded run.
verdict() {
  check "$1: $3" reports "\"id\":\"${1// /}\",\"family\":\"$2\",\"status\":\"$3\""
}

# needs_plugin NAME OPTION: skips the whole script unless pytest has that plugin's option.
needs_plugin() {
  [[ $(cd "$project" && pytest --help) == *"$2"* ]] || skip "pytest lacks $1"
}

# tested [WORD...]: runs `tripline test` with these words, and writes the report.
tested() {
  as_developer "$TRIPLINE" test --json "$report" "$@"
}

# start_again: empties the project.
start_again() {
  rm -rf "${project:?}"/{tests,out,pytest.ini}
}

# listed [FLAG...]: the ids of the project's tests.
listed() {
  as_developer "$TRIPLINE" test --list "$@"
}

# has_case ID STATUS: checks one case of the last guarded run.
has_case() {
  check "$1: $2" reports "\"id\":\"${1// /}\",\"status\":\"$2\""
}

# compared [WORD...]: compares the project with its last commit, and prints each outcome and its test on one line.
compared() {
  tested --against HEAD --allow-no-layer "$@" 2>&1 | sed -En '/ Guards /,$d; s/^ {13}([a-z-]+): ([^(]*).*/\1 \2/p' | xargs || :
}

# places [FLAG...]: each test as `ID@FILE:LINE`, one a line.
places() {
  listed --format json "$@" | awk -F '": ' '
    { gsub(/^ *"|,$/, ""); gsub(/^"|"$/, "", $2); field[$1] = $2 }
    /}$/ && field["id"] { print field["id"] "@" field["file"] ":" field["line"]; field["id"] = "" }'
}
