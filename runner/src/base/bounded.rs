//! Reads that stop at a limit, for input that may have any size.

use std::io::{self, Read};

/// Reads at most `limit` bytes, and ignores the rest.
pub fn read_start(source: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads all of the source, or gives `None` if it holds more than `limit` bytes.
pub fn read_whole(source: impl Read, limit: u64) -> io::Result<Option<Vec<u8>>> {
    let bytes = read_start(source, limit + 1)?;
    Ok(if bytes.len() as u64 > limit { None } else { Some(bytes) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_itself_is_allowed() {
        assert_eq!(read_whole(&b"abc"[..], 3).unwrap(), Some(b"abc".to_vec()));
        assert_eq!(read_whole(&b"abcd"[..], 3).unwrap(), None);
        assert_eq!(read_start(io::repeat(b'a'), 3).unwrap(), b"aaa");
    }
}
