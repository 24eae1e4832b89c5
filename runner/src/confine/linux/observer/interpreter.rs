//! Finds the file that the kernel opens to run a program. It is one of a test's inputs, though no call names it.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use elf::ElfStream;
use elf::abi::PT_INTERP;
use elf::endian::AnyEndian;

/// The kernel reads no more of a `#!` line.
const LONGEST_LINE: usize = 256;

/// A script's interpreter, or a program's loader.
pub fn of(program: &Path) -> Option<Vec<u8>> {
    // Opening a named pipe would wait for ever.
    if !program.is_file() {
        return None;
    }
    let file = File::open(program).ok()?;
    let text_at = |offset: u64, most: usize| {
        let mut bytes = vec![0; most];
        file.read_at(&mut bytes, offset).ok().map(|_| bytes)
    };
    let head = text_at(0, LONGEST_LINE)?;
    if let Some(line) = head.strip_prefix(b"#!") {
        return line.split(|byte| b" \t\n\0".contains(byte)).find(|word| !word.is_empty()).map(Vec::from);
    }
    let headers = ElfStream::<AnyEndian, _>::open_stream(&file).ok()?;
    let loader = headers.segments().iter().find(|segment| segment.p_type == PT_INTERP)?;
    let name = text_at(loader.p_offset, libc::PATH_MAX as usize)?;
    name.split(|byte| *byte == 0).next().map(Vec::from)
}
