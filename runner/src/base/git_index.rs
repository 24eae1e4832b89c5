//! Reads what git's index stages, less what git only remembers of the work tree.

use std::path::Path;

/// Times, device and inode come before an entry's mode; owner and size after it.
const MODE: std::ops::Range<usize> = 24..28;
const STAT_LENGTH: usize = 40;
const HAS_MORE_FLAGS: u16 = 0x4000;
const NAME_LENGTH: u16 = 0xfff;
/// For SHA-1 and SHA-256. The index does not say which it has, but only one of them parses.
const HASH_LENGTHS: [usize; 2] = [20, 32];

/// `None` for a file that is no index.
pub fn staged(index: &Path) -> Option<Vec<IndexEntry>> {
    HASH_LENGTHS.into_iter().find_map(|length| whole_index(index, length))
}

pub fn has_same_entries(old: &Path, new: &Path) -> bool {
    let old = if old.exists() { staged(old) } else { Some(Vec::new()) };
    old.is_some() && old == staged(new)
}

pub fn is_index(path: &Path) -> bool {
    path.ends_with("index") && path.with_file_name("HEAD").is_file()
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct IndexEntry {
    name: Vec<u8>,
    /// Its mode, object and flags.
    staged: Vec<u8>,
}

/// Sorted. A split index holds only what differs from a shared one, which its `link` extension names.
fn whole_index(path: &Path, hash_length: usize) -> Option<Vec<IndexEntry>> {
    let bytes = std::fs::read(path).ok()?;
    let (own, extensions) = entries(&bytes, hash_length)?;
    let (mut whole, mut own) = (Vec::new(), own.into_iter());
    if let Some((hash, mut bitmaps)) =
        extension(extensions, b"link").and_then(|it| it.split_at_checked(hash_length))
        && hash.iter().any(|byte| *byte != 0)
    {
        let name: String = hash.iter().map(|byte| format!("{byte:02x}")).collect();
        let shared = std::fs::read(path.with_file_name(format!("sharedindex.{name}"))).ok()?;
        let shared = entries(&shared, hash_length)?.0;
        let (deleted, replaced) = (bitmap(&mut bitmaps, shared.len())?, bitmap(&mut bitmaps, shared.len())?);
        for ((mut entry, is_deleted), is_replaced) in shared.into_iter().zip(deleted).zip(replaced) {
            if is_replaced {
                entry.staged = own.next()?.staged;
            }
            if !is_deleted {
                whole.push(entry);
            }
        }
    }
    whole.extend(own);
    whole.sort();
    Some(whole)
}

fn extension<'a>(mut all: &'a [u8], wanted: &[u8; 4]) -> Option<&'a [u8]> {
    loop {
        let (name, rest) = all.split_first_chunk::<4>()?;
        let (length, rest) = rest.split_first_chunk()?;
        let (body, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        if name == wanted {
            return Some(body);
        }
        all = rest;
    }
}

/// The first `length` bits of an EWAH bitmap, in which each marker word gives a run of like words and a count of
/// literal ones.
fn bitmap(bytes: &mut &[u8], length: usize) -> Option<Vec<bool>> {
    let mut bits = Vec::new();
    if let Some(header) = bytes.split_off(..8) {
        let count = u32::from_be_bytes(*header.last_chunk()?) as usize;
        let (words, _) = bytes.split_off(..count * 8 + 4)?.as_chunks();
        let mut words = words.iter().copied().map(u64::from_be_bytes);
        while let Some(marker) = words.next() {
            let run = (marker >> 1) as u32 as usize * 64;
            bits.resize(length.min(bits.len() + run), marker & 1 == 1);
            let literals = words.by_ref().take((marker >> 33) as usize);
            bits.extend(literals.flat_map(|word| (0..64).map(move |bit| word >> bit & 1 == 1)));
        }
    }
    bits.resize(length, false);
    Some(bits)
}

/// With the extensions that follow them.
fn entries(index: &[u8], hash_length: usize) -> Option<(Vec<IndexEntry>, &[u8])> {
    let (header, mut rest) = index.strip_prefix(b"DIRC")?.split_first_chunk::<8>()?;
    let [version, count] = [0, 4].map(|at| u32::from_be_bytes(std::array::from_fn(|byte| header[at + byte])));
    let (mut all, mut name) = (Vec::new(), Vec::new());
    for _ in 0..count {
        let flags_at = STAT_LENGTH + hash_length;
        let flags = u16::from_be_bytes(*rest.get(flags_at..)?.first_chunk()?);
        let name_at = flags_at + if flags & HAS_MORE_FLAGS == 0 { 2 } else { 4 };
        let (fixed, mut after) = rest.split_at_checked(name_at)?;
        // From version 4 on, a name is the last one, less some bytes, and an ending.
        let dropped = if version >= 4 { offset_number(&mut after)? } else { name.len() };
        name.truncate(name.len().checked_sub(dropped)?);
        let ending = &after[..memchr::memchr(0, after)?];
        name.extend(ending);
        if name.len().min(NAME_LENGTH.into()) != usize::from(flags & NAME_LENGTH) {
            return None;
        }
        let staged = [
            &fixed[MODE],
            &fixed[STAT_LENGTH..flags_at],
            &(flags & !NAME_LENGTH).to_be_bytes(),
            &fixed[flags_at + 2..],
        ];
        all.push(IndexEntry { name: name.clone(), staged: staged.concat() });
        let padded_length = (name_at + ending.len() + 1).next_multiple_of(8);
        rest = if version >= 4 { &after[ending.len() + 1..] } else { rest.get(padded_length..)? };
    }
    Some((all, rest))
}

fn offset_number(bytes: &mut &[u8]) -> Option<usize> {
    let mut number = 0_usize;
    loop {
        let byte = *bytes.split_off_first()?;
        number = number.checked_mul(128)? + usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(number);
        }
        number = number.checked_add(1)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refresh_leaves_the_entries_the_same() {
        for (hash, version, is_split) in [
            ("sha1", 2, false),
            ("sha1", 4, false),
            ("sha256", 2, false),
            ("sha256", 4, false),
            ("sha256", 4, true),
            ("sha1", 2, true),
        ] {
            let scratch = tempfile::tempdir().unwrap();
            let run = |line: &str| {
                let shell = duct::cmd!("sh", "-ec", line).dir(scratch.path()).env("HOME", scratch.path());
                crate::base::git::without_hook_variables(shell).stdout_null().run().unwrap();
            };
            let long = "l".repeat(200);
            run(&format!(
                "git init -q --object-format={hash}; mkdir src; echo a >src/a; : >src/{long}; echo b >z; git add .
                mkdir many; for n in $(seq 200); do : >many/$n; done; touch -t 200001010000 many/* src/* z; git add .
                git config core.splitIndex {is_split}; git update-index --index-version {version}"
            ));
            for (change, is_same) in [
                ("touch -t 200101010000 src/a; git update-index --refresh", true),
                ("git write-tree", true),
                ("echo more >>z; git add z", false),
                ("git update-index --chmod=+x src/a", false),
                (": >new; git add -N new", false),
                ("git update-index --skip-worktree z", false),
                ("git rm -qf --cached src/a", false),
            ] {
                run(&format!("cp .git/index .git/old; {change}; ! cmp -s .git/index .git/old"));
                let [old, new] = [".git/old", ".git/index"].map(|name| scratch.path().join(name));
                assert_eq!(has_same_entries(&old, &new), is_same, "{hash}, version {version}: {change}");
            }
        }
    }
}
