#!/usr/bin/env bash
# Real tools that do unusual things stay green under the observer.
. suites/lib/developer.sh

passes() {
  write_test "set -e; $2" 'leaks = "fail"' "${@:3}"
  check "$1" exits 0 "1 passed" as_developer "$TRIPLINE" test --require-layers observer
}

compile='cd; echo "int main(void) { return 0; }" > a.c; gcc a.c -o /dev/null; gcc -g a.c'
passes "gcc and gdb" "$compile; gdb -batch -ex 'break main' -ex run -ex continue a.out | grep 'exited normally'"
passes "gcc under ptrace" "$compile; ./a.out" 'observe-by = "ptrace"'
passes "strace" 'cd; strace -f -o log mkdir made; grep mkdir log'
passes "a terminal" 'script -qec "test -t 0" /dev/null'
# shellcheck disable=SC2016 # The test expands it.
passes "ssh-agent" 'eval "$(ssh-agent -s)"; ssh-keygen -qt ed25519 -N "" -f ~/key; ssh-add ~/key; ssh-agent -k'

cat > "$project/pools.py" << 'END'
import multiprocessing

if __name__ == "__main__":
    for context in map(multiprocessing.get_context, ["fork", "spawn", "forkserver"]):
        with context.Pool(2) as pool, context.Manager() as manager:
            assert manager.list(pool.map(abs, [-1]))[0] == 1
END
passes "Python's multiprocessing" 'python3 pools.py'

sqlite3 "$project/plain.db" 'create table t(x); insert into t values (7)'
sqlite3 "$project/logged.db" 'pragma journal_mode = wal; create table t(x); insert into t values (7)' > /dev/null
for database in plain logged; do
  passes "SQLite reads a tracked database ($database)" "sqlite3 $database.db 'select * from t' | grep 7"
done
write_test "sqlite3 logged.db 'delete from t'; true"
check "a change through SQLite's log is named" trips checkout
check "and does not reach the database" prints 7 sqlite3 "$project/logged.db" 'select * from t'

cp "$project/plain.db" "$home/mine.db"
write_test "sqlite3 '$home/mine.db' 'delete from t'; true"
check "a change to a database in the home is named" trips home
