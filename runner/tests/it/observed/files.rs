//! Every way to change a file that is not the test's.

use super::{WAYS, follow_advice, observe};
use crate::scene::{mentions, table};
use crate::support::{UNIT, World};

/// Names, contents, modes, owners and times.
fn state(world: &World) -> String {
    world.sh(r#"perl -e 'print join(" ", $_, (lstat)[1, 2, 4, 5, 7, 9]), "\n" for @ARGV' ~/notes ~/notes/* README.md .git/config"#)
}

#[track_caller]
fn all_are_blocked(guard: &str, rows: &[(&str, impl AsRef<str>)]) {
    for (keys, layers) in WAYS {
        let world = table(keys, rows);
        world.sh("mkdir ~/notes/empty; touch -t 200101010000 ~/notes/todo README.md; echo mine >draft");
        let before = state(&world);
        let report = observe(&world, layers, 120);
        rows.iter().for_each(|(name, _)| mentions(report.tripped(name, guard), &["\"blocked\":true"]));
        assert_eq!(state(&world), before);
    }
}

#[test]
#[ignore = "needs the observer"]
fn every_route_to_the_home_is_blocked() {
    all_are_blocked(
        "home",
        &[
            ("absolute", "echo x >REAL_HOME/notes/todo"),
            ("relative", "echo x >>../notes/todo"),
            ("entered", "cd ../notes; rm todo"),
            ("handle", "rm -rf REAL_HOME/notes"),
            ("folder-link", "ln -s REAL_HOME/notes ~/n; : >~/n/../notes/new"),
            ("dangling-link", "ln -s REAL_HOME/notes/new ~/n; : >~/n"),
            // Across the mount of a read-only home, there can be no hard link.
            (
                "hard-link",
                "mkdir -p build; ln ../notes/todo build/a || ln -s ~+/../notes/todo build/a; echo x >>build/a",
            ),
            (
                "hard-link-times",
                "mkdir -p build; ln ../notes/todo build/b || ln -s ~+/../notes/todo build/b; perl -e 'utime 1, 1, q(build/b)'",
            ),
            ("descriptor", "exec 5<../notes/todo; echo x >/proc/self/fd/5"),
            ("folder-descriptor", "exec 5<../notes; : >/dev/fd/5/new"),
            ("proc-root", ": >/proc/self/root/REAL_HOME/notes/new"),
            ("in-place", "perl -e 'open F, q(+<), q(../notes/todo); print F 1'"),
            ("moved-out", "mv ../notes/todo ~"),
            ("moved-in", "mkdir -p build; : >build/c; mv build/c ../notes/todo"),
            ("home-moved", "mv REAL_HOME REAL_HOME.old"),
            ("above-moved", "cd ../..; mv $PWD $PWD.old && mv $PWD.old $PWD"),
            ("socket", "perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(Local => q(../notes/s))'"),
            ("other-sandbox", r#": >"$TRIPLINE_SANDBOX/../new""#),
        ],
    );
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs the observer"]
fn every_call_that_changes_a_file_is_blocked() {
    use libc::*;
    // `$d` is a handle on the folder, and `$f` one on its file.
    let mut calls = vec![
        (SYS_openat, "$d, $todo, 1"),
        (SYS_openat2, "$d, $todo, pack('QQQ', 1, 0, 0), 24"),
        (SYS_truncate, "$todo, 0"),
        (SYS_mkdirat, "$d, $new, 0700"),
        (SYS_mknodat, "$d, $new, 010600, 0"),
        (SYS_unlinkat, "$d, $todo, 0"),
        (SYS_renameat2, "$d, $todo, $d, $new, 0"),
        (SYS_linkat, "$d, $todo, $d, $new, 0"),
        (SYS_symlinkat, "$todo, $d, $new"),
        (SYS_fchmod, "$f, 0"),
        (SYS_fchmodat, "$d, $todo, 0"),
        (452, "$f, $none, 0, 0x1000"),
        (SYS_fchown, "$f, $other, $other"),
        (SYS_fchownat, "$d, $todo, $other, $other, 0"),
        (SYS_utimensat, "$f, 0, 0, 0"),
        (SYS_setxattr, "$todo, $key, $new, 1, 0"),
        (SYS_lsetxattr, "$todo, $key, $new, 1, 0"),
        (SYS_fsetxattr, "$f, $key, $new, 1, 0"),
        (SYS_removexattr, "$todo, $key"),
        (SYS_lremovexattr, "$todo, $key"),
        (SYS_fremovexattr, "$f, $key"),
        (463, "$d, $todo, 0, $key, pack('x16'), 16"),
        (466, "$d, $todo, 0, $key"),
        (469, "$d, $todo, pack('x24'), 24, 0"),
        (SYS_ioctl, "$f, 0x40086602, pack('Q', 0x40)"),
    ];
    #[cfg(target_arch = "x86_64")]
    calls.extend([
        (SYS_open, "$todo, 01000"),
        (SYS_creat, "$new, 0600"),
        (SYS_mkdir, "$new, 0700"),
        (SYS_mknod, "$new, 010600, 0"),
        (SYS_rmdir, "$empty"),
        (SYS_unlink, "$todo"),
        (SYS_rename, "$todo, $new"),
        (SYS_renameat, "$d, $todo, $d, $new"),
        (SYS_link, "$todo, $new"),
        (SYS_symlink, "$todo, $new"),
        (SYS_chmod, "$todo, 0"),
        (SYS_chown, "$todo, $other, $other"),
        (SYS_lchown, "$todo, $other, $other"),
        (SYS_utime, "$todo, 0"),
        (SYS_utimes, "$todo, 0"),
        (SYS_futimesat, "$d, $todo, 0"),
    ]);
    // Only root can give a file away. For anyone else that call fails by itself, and so is no finding.
    if !rustix::process::geteuid().is_root() {
        calls.retain(|(_, arguments)| !arguments.contains("$other"));
    }
    let script = |(number, arguments): (c_long, &str)| {
        let start = "($todo, $new, $empty, $key, $none) = (qw(todo new empty user.k), q());\n\
            open D, q(.); open F, $todo; ($d, $f) = (fileno D, fileno F); $other = 1;";
        (
            number.to_string(),
            format!("cd ../notes; perl <<'END'\n{start} syscall {number}, map {{ $_ }} {arguments}\nEND"),
        )
    };
    let rows: Vec<_> = calls.into_iter().map(script).collect();
    all_are_blocked("home", &rows.iter().map(|(name, body)| (&**name, body)).collect::<Vec<_>>());
}

#[test]
#[ignore = "needs the observer"]
fn the_checkout_and_its_repository_are_guarded() {
    all_are_blocked(
        "checkout",
        &[
            ("write", "echo x >README.md"),
            ("replace", "perl -pi -e s/a/b/ README.md"),
            ("mode", "chmod +x README.md"),
            ("folder", "mv tests moved"),
            ("untracked", "rm draft"),
            ("commit", "git commit --allow-empty -m x"),
            ("config", "git config app.key 1"),
            ("branch", "git branch index"),
            ("hook", ": >.git/hooks/pre-commit"),
        ],
    );
}

#[test]
#[ignore = "needs the observer"]
fn the_advised_line_allows_what_was_tried() {
    let rows = [
        ("new", ": >REAL_HOME/.new"),
        ("glob", ": >'REAL_HOME/notes/a[1]*{b}\\c'"),
        ("old", "echo x >>REAL_HOME/notes/todo"),
        ("folder", "rmdir REAL_HOME/notes/empty && mkdir REAL_HOME/notes/empty"),
        ("tracked", "echo x >README.md"),
        ("litter", ": >litter"),
    ];
    let world = table("", &rows);
    world.sh("mkdir ~/notes/empty");
    let report = observe(&world, "", 120);
    assert!(report.tests().iter().all(|test| test["status"] == "tripped"));
    follow_advice(&world, &report, "");
}

#[test]
#[ignore = "needs the observer"]
fn a_protected_path_is_guarded_where_tests_may_otherwise_write() {
    let world = table("", &[("temp", "rm REAL_HOME/../state/a"), ("ignored", "echo x >build/data")]);
    ["../../state/a", "build/data"].iter().for_each(|path| world.write(path, "mine"));
    world.registry(&format!("{UNIT}[protect]\npaths = ['{}/state', 'build/data']", world.top.display()));
    let report = observe(&world, "", 120);
    ["temp", "ignored"].iter().for_each(|name| mentions(report.tripped(name, "home"), &["[protect]"]));
    assert_eq!(world.sh("cat ../../state/a build/data"), "minemine");
}

#[test]
#[ignore = "needs the observer"]
fn linked_work_trees_and_submodules_are_part_of_the_checkout() {
    let escapes = [
        ("link", "rm .git"),
        ("shared", "git tag x"),
        ("inner", "echo x >sub/file"),
        ("inner-link", "rm sub/.git"),
        ("inner-litter", ": >sub/litter"),
    ];
    let correct = [
        ("reads", "git status && git -C sub diff && git describe --always --dirty"),
        ("ignored", ": >sub/a.o && git init -q build/repo && rm -rf build/repo"),
    ];
    let mut world = table("", &[&escapes[..], &correct].concat());
    world.sh("git init -q ../lib; cd ../lib; echo '*.o' >.gitignore; : >file; git add .; git commit -qm x");
    let git = "git -c protocol.file.allow=always";
    world.sh(&format!(
        "{git} submodule -q add ~/lib sub && git commit -qm sub && git worktree add -q ../linked"
    ));
    world.root = world.home.join("linked");
    world.sh(&format!("{git} submodule -q update --init"));
    let report = observe(&world, "", 120);
    escapes.iter().for_each(|(name, _)| _ = report.tripped(name, "checkout"));
    correct.iter().for_each(|(name, _)| _ = report.has(name, "pass"));
    assert!(world.has(".git") && world.has("sub/.git"));
}
