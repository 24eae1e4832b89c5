//! What `--cached` must notice, though no look at a path shows it.

use super::{observe, settle};
use crate::scene::table;
use crate::support::{UNIT, World};

fn status(world: &World) -> String {
    settle();
    observe(world, "--cached", 0).status("tests/a.sh").to_owned()
}

#[test]
#[ignore = "needs the observer"]
fn a_server_that_outside_clients_can_find_is_not_cached() {
    let listen = |address: &str| {
        format!("perl -MIO::Socket -e 'IO::Socket::{address}, Listen => 1, ReuseAddr => 1) or die'")
    };
    for (address, second) in [
        ("INET->new(LocalAddr => q(127.0.0.1:0)", "cached"),
        ("UNIX->new(Local => qq($ENV{TMPDIR}/s)", "cached"),
        ("INET->new(LocalAddr => q(127.0.9.9:7302), ReusePort => 1", "pass"),
        ("UNIX->new(Local => qq(\\0tripline-$$)", "pass"),
    ] {
        let world = table("", &[("a", &listen(address))]);
        assert_eq!([status(&world), status(&world)], ["pass", second], "{address}");
    }
}

#[test]
#[ignore = "needs the observer"]
fn a_declared_session_and_the_build_of_tripline_are_inputs() {
    let mut world = table("", &[("a", "true")]);
    world.sh("mkdir ~/bin; cp \"$(command -v tripline)\" ~/bin");
    world.set("PATH", &format!("{}/bin:{}", world.home.display(), std::env::var("PATH").unwrap()));
    assert_eq!([status(&world), status(&world)], ["pass", "cached"]);
    world.registry(&format!("{UNIT}[session.jobs]\nprobe = 'true'\nsockets = '~/jobs.sock'"));
    assert_eq!([status(&world), status(&world)], ["pass", "cached"]);
    world.sh("echo >> ~/bin/tripline");
    assert_eq!(status(&world), "pass");
}

#[test]
#[ignore = "needs the observer"]
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn a_large_file_that_is_written_through_a_mapping_is_read_again() {
    use std::os::fd::AsRawFd;

    const LENGTH: usize = 1 << 20;
    let world = table("", &[("a", "cat build/data > /dev/null")]);
    world.write("build/data", &"a".repeat(LENGTH));
    let file = std::fs::File::options().read(true).write(true).open(world.root.join("build/data")).unwrap();
    // SAFETY: the mapping covers the whole file, which nothing shortens, and is never unmapped.
    let first_byte = unsafe {
        libc::mmap(std::ptr::null_mut(), LENGTH, libc::PROT_WRITE, libc::MAP_SHARED, file.as_raw_fd(), 0)
    };
    assert_ne!(first_byte, libc::MAP_FAILED);
    // Only the first write to a page moves the file's times.
    for byte in *b"bc" {
        // SAFETY: see above.
        unsafe { first_byte.cast::<u8>().write_volatile(byte) };
        assert_eq!([status(&world), status(&world)], ["pass", "cached"]);
    }
}

#[test]
#[ignore = "needs the observer"]
fn the_store_itself_changes_no_input() {
    let world = table("", &[("a", "ls -A ..")]);
    world.sh("rm -rf ~/.cache");
    assert_eq!([status(&world), status(&world)], ["pass", "cached"]);
}
