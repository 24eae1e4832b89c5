//! Reads which files git's index stages, to tell a real change of the index from a mere refresh.
//!
//! Even `git status` rewrites the index, to update the times and sizes that it caches of the work tree. This parser
//! drops those fields and keeps the rest. `git help gitformat-index` describes the format, whose numbers are
//! big-endian.

use std::path::Path;

/// Where an entry's mode lies, among the cached times, device, inode, owner and size.
const MODE: std::ops::Range<usize> = 24..28;
/// The length of those fields together. The object's hash, the flags and the name follow them.
const STAT_LENGTH: usize = 40;
/// The flag which says that two more bytes of flags follow.
const HAS_MORE_FLAGS: u16 = 0x4000;
/// The bits of the flags that hold the length of the name. All are set for a longer name.
const NAME_LENGTH_MASK: u16 = 0xfff;
/// The lengths of SHA-1 and SHA-256. The index does not say which it has, but only one of them parses.
const HASH_LENGTHS: [usize; 2] = [20, 32];

/// The sorted entries of an index, or `None` if the file cannot be read as one.
pub fn staged(index: &Path) -> Option<Vec<IndexEntry>> {
    HASH_LENGTHS.into_iter().find_map(|length| whole_index(index, length))
}

/// Whether two indexes stage the same. A missing `old` counts as empty, and an unreadable one as different.
pub fn has_same_entries(old: &Path, new: &Path) -> bool {
    let old = if old.exists() { staged(old) } else { Some(Vec::new()) };
    old.is_some() && old == staged(new)
}

pub fn is_index(path: &Path) -> bool {
    path.ends_with("index") && path.with_file_name("HEAD").is_file()
}

/// One staged file.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct IndexEntry {
    name: Vec<u8>,
    /// The bytes of the file's mode, its object's hash and its flags.
    staged: Vec<u8>,
}

/// The sorted entries of an index, with those of its shared index if it is split.
fn whole_index(path: &Path, hash_length: usize) -> Option<Vec<IndexEntry>> {
    let bytes = std::fs::read(path).ok()?;
    let (mut entries, extensions) = parse_entries(&bytes, hash_length)?;
    // A split index holds only what differs from a shared one, which its `link` extension names by a hash.
    if let Some(link) = find_extension(extensions, b"link")
        && let Some((hash, bitmaps)) = link.split_at_checked(hash_length)
        && hash.iter().any(|byte| *byte != 0)
    {
        let name: String = hash.iter().map(|byte| format!("{byte:02x}")).collect();
        let shared_bytes = std::fs::read(path.with_file_name(format!("sharedindex.{name}"))).ok()?;
        let (shared, _) = parse_entries(&shared_bytes, hash_length)?;
        entries = merge_split_index(shared, entries, bitmaps)?;
    }
    entries.sort();
    Some(entries)
}

/// Applies a split index's `own` entries to the `shared` ones. Two bitmaps mark the deleted and the replaced shared
/// entries. The replacements come first in `own`, in order, and the remaining entries there are new.
fn merge_split_index(
    shared: Vec<IndexEntry>,
    own: Vec<IndexEntry>,
    mut bitmaps: &[u8],
) -> Option<Vec<IndexEntry>> {
    let deleted = take_bitmap(&mut bitmaps, shared.len())?;
    let replaced = take_bitmap(&mut bitmaps, shared.len())?;
    let mut own = own.into_iter();
    let mut merged = Vec::new();
    for (position, mut entry) in shared.into_iter().enumerate() {
        if replaced[position] {
            entry.staged = own.next()?.staged;
        }
        if !deleted[position] {
            merged.push(entry);
        }
    }
    merged.extend(own);
    Some(merged)
}

/// The body of the extension with this name. Each extension is a name, a length and a body.
fn find_extension<'a>(mut all: &'a [u8], wanted: &[u8; 4]) -> Option<&'a [u8]> {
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

/// Takes an EWAH bitmap off the front of `bytes`, and returns exactly `length` bits of it.
///
/// The bitmap is a list of 64-bit words. A marker word holds a bit, the number of words that are filled with that bit,
/// and the number of literal words that follow the marker.
fn take_bitmap(bytes: &mut &[u8], length: usize) -> Option<Vec<bool>> {
    let mut bits = Vec::new();
    if let Some(header) = bytes.split_off(..8) {
        let word_count = u32::from_be_bytes(*header.last_chunk()?) as usize;
        // The four bytes after the words give the position of the last marker, which only a writer needs.
        let (words, _) = bytes.split_off(..word_count * 8 + 4)?.as_chunks();
        let mut words = words.iter().copied().map(u64::from_be_bytes);
        while let Some(marker) = words.next() {
            let fill = marker & 1 == 1;
            let filled_words = (marker >> 1) as u32 as usize;
            let literal_words = (marker >> 33) as usize;
            bits.resize(length.min(bits.len() + filled_words * 64), fill);
            for word in words.by_ref().take(literal_words) {
                bits.extend((0..64).map(|bit| (word >> bit) & 1 == 1));
            }
        }
    }
    bits.resize(length, false);
    Some(bits)
}

/// Returns the entries of one index file, and the bytes of the extensions that follow them.
fn parse_entries(index: &[u8], hash_length: usize) -> Option<(Vec<IndexEntry>, &[u8])> {
    let (header, mut rest) = index.strip_prefix(b"DIRC")?.split_first_chunk::<8>()?;
    let version = u32::from_be_bytes(*header.first_chunk()?);
    let count = u32::from_be_bytes(*header.last_chunk()?);
    // From version 4 on, a name is the previous name, less some bytes, plus an ending. Entries then have no padding.
    let is_compressed = version >= 4;
    let flags_at = STAT_LENGTH + hash_length;

    let mut entries = Vec::new();
    let mut name = Vec::new();
    for _ in 0..count {
        let flags = u16::from_be_bytes(*rest.get(flags_at..)?.first_chunk()?);
        let name_at = flags_at + if flags & HAS_MORE_FLAGS == 0 { 2 } else { 4 };
        let (fixed, mut after) = rest.split_at_checked(name_at)?;

        let dropped = if is_compressed { take_varint(&mut after)? } else { name.len() };
        name.truncate(name.len().checked_sub(dropped)?);
        let ending = &after[..memchr::memchr(0, after)?];
        name.extend(ending);
        if name.len().min(NAME_LENGTH_MASK.into()) != usize::from(flags & NAME_LENGTH_MASK) {
            return None;
        }

        let object = &fixed[STAT_LENGTH..flags_at];
        let plain_flags = (flags & !NAME_LENGTH_MASK).to_be_bytes();
        let more_flags = &fixed[flags_at + 2..];
        let staged = [&fixed[MODE], object, &plain_flags, more_flags].concat();
        entries.push(IndexEntry { name: name.clone(), staged });

        let padded_length = (name_at + ending.len() + 1).next_multiple_of(8);
        rest = if is_compressed { &after[ending.len() + 1..] } else { rest.get(padded_length..)? };
    }
    Some((entries, rest))
}

/// Takes a number in git's "offset encoding" off the front of `bytes`. Each byte gives seven bits, and its top bit
/// says that another byte follows.
fn take_varint(bytes: &mut &[u8]) -> Option<usize> {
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
