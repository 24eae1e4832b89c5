#!/usr/bin/env bash
# A disk that fills up during a run gives a clear error, and leaves no sandbox and no half-written report.
. suites/lib/developer.sh

disk=$TMPDIR/disk
mkdir "$disk"
# on_small_disk LINE: runs the shell line with a small disk of its own, and then lists what is left there.
# Without that disk no part of the line may run, as it would fill a real one.
on_small_disk() {
  as_developer DISK="$disk" unshare -rm sh -c \
    "mount -t tmpfs -o size=1m none \$DISK || exit; $1; code=\$?; echo \"left: [\$(ls -A \$DISK)]\"; exit \$code"
}

write_test "cat /dev/zero > '$disk/filler'; true"
check "a report that no longer fits is an error" \
  exits 96 "No space left" on_small_disk "\$TRIPLINE test --allow-write \$DISK --json \$DISK/report.json"
check "and is not left half-written" \
  exits 96 "left: [filler]" on_small_disk "\$TRIPLINE test --allow-write \$DISK --json \$DISK/report.json"

write_test 'cat /dev/zero > ~/filler; true'
check "a test may fill its own sandbox" exits 0 "left: []" on_small_disk "TRIPLINE_TMP=\$DISK \$TRIPLINE test"
check "no room for sandboxes is an error" \
  exits 96 "no space is left" on_small_disk "cat /dev/zero > \$DISK/filler; TRIPLINE_TMP=\$DISK \$TRIPLINE test"

write_test "rm ~/.gitconfig; cat /dev/zero > '$disk/filler'; false"
check "a sandbox that no longer fits ends the run" \
  exits 96 "cannot make the sandbox" on_small_disk "TRIPLINE_TMP=\$DISK \$TRIPLINE test --allow-write \$DISK --retries 1"

# on_full_disk CALL FLAGS [KEY]: the test makes the call while the sandboxes' disk is full, and then frees the room.
on_full_disk() {
  write_test "cat /dev/zero > ~/filler; $1; rm ~/filler" "${3-}"
  on_small_disk "TRIPLINE_TMP=\$DISK \$TRIPLINE test $2"
}
check "a call that a shim refuses is not lost" \
  exits 120 "could not be recorded" on_full_disk "tmux -S $home/run/tmux-0/default kill-server" "--without-layers observer"
check "nor is a call to the stand-in" exits 120 "set-option" on_full_disk "tmux set -g status off" "" 'labs = ["tmux"]'
