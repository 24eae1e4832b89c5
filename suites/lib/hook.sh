# shellcheck shell=bash
# A project with the pre-push hook, whose code is one file that says whether the test passes.
. suites/lib/kinds.sh

# in_project LINES: runs them as the developer.
in_project() {
  as_developer bash -ec "$1"
}

# install_hook: after `register`.
install_hook() {
  in_project 'git init -q --bare ~/remote; git remote add origin ~/remote; git push -qu origin HEAD'
  # The libtest harness is tripline only by this name, and the hook would otherwise get its real path.
  as_developer "$TRIPLINE" hook install --command "$(printf %q "$TRIPLINE")" > /dev/null
}

# push FILE COMMITTED EDITED [LINE]: commits one text in the file, leaves the other there, and pushes after the line.
push() {
  echo "$2" > "$project/$1"
  echo "$RANDOM" >> "$project/counter"
  git -C "$project" add counter "$1"
  git -C "$project" commit -qm Change
  echo "$3" > "$project/$1"
  in_project "${4:-:}; git push -q"
}

# judges_the_commit FILE GOOD BAD [LINE]: whether the verdict is the commit's, whatever the work tree holds.
judges_the_commit() {
  exits 1 '1 failed' push "$1" "$3" "$2" "${4-}" && exits 0 '1 passed' push "$1" "$2" "$3" "${4-}"
}

# state FOLDER: differs once anything in it has been written.
state() {
  ls -lRAi "$1" && find "$1" -type f -exec cksum {} +
}
