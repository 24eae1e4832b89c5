# shellcheck shell=bash
# Puts the model client on PATH, and gives the developer a default session of it. Only for portable families.
. suites/lib/developer.sh

# A copy in the project, which is all that a run inside this test is sure to see.
mkdir "$project/bin"
cp suites/model/herdr "$project/bin"
PATH=$project/bin:$PATH
live_socket=$home/.config/herdr/herdr.sock

# listen SOCKET: a model server there, which has had no call yet.
listen() {
  mkdir -p "$(dirname "$1")"
  : > "$1"
}

listen "$live_socket"
