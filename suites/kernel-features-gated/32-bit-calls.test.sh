#!/usr/bin/env bash
# The observer cannot read a 32-bit system call. The report says so, even if the process that made one is killed.
. suites/lib/developer.sh

[ "$(uname -m)" = x86_64 ] || skip 'this is no x86-64 machine'
gcc -x c -o "$project/foreign" - << 'END'
#include <signal.h>

int main(void) {
    /* 20 is getpid among the 32-bit calls. */
    long pid = 20;
    __asm__ volatile("int $0x80" : "+a"(pid) : : "r8", "r9", "r10", "r11", "memory");
    return kill(pid, pid > 0 ? SIGKILL : 0);
}
END
exits 137 '' "$project/foreign" > /dev/null || skip 'this kernel takes no 32-bit system calls'

write_test './foreign; true'
check 'the test passes' exits 0 '1 passed' \
  as_developer "$TRIPLINE" test --json "$report" --require-layers observer --without-layers namespaces,landlock
check 'it is not fully observed' exits 0 'not fully observed' jq '.tests[0]' "$report"
check 'and the report says why' exits 0 'not a 64-bit program' jq '.tests[0]' "$report"
check 'the home guard is not said to prevent' prints false jq '.guards[] | select(.name == "home") | .prevents' "$report"
