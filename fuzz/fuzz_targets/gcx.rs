//! `.gcx` files: the container, the model in it, and its saved options.
//!
//! Checksums would refuse nearly every mutation, so they are made to fit. An input is a whole file,
//! or else a list of sections to put in one.

#![no_main]

use graphc::{Error, Model, Stage};
use serde_json::{Map, json};
use tempfile::NamedTempFile;

/// The magic bytes, and the format's number.
const START: &[u8] = b"\x89GCX\r\n\x1a\n\x01\0\0\0";
const HEADER_BYTES: usize = 32;
const ALIGNMENT: usize = 64;

/// Parts the sections in a list. Each has its name on its first line.
const SEPARATOR: u8 = 0xfe;

thread_local! {
    static FILE: NamedTempFile =
        NamedTempFile::with_suffix(".gcx").unwrap();
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut file = if input.first() == START.first() { input.to_vec() } else { packed(input) };
    mend_header(&mut file);
    let outcome = FILE.with(|scratch| {
        std::fs::write(scratch.path(), file).unwrap();
        let model = Model::load(scratch.path())?;
        model.dot(Stage::Shapes, model.saved_options(), &[])
    });
    assert!(!matches!(outcome, Err(Error::Internal(_))), "{outcome:?}");
});

fn packed(sections: &[u8]) -> Vec<u8> {
    let (mut file, mut index) = (START.to_vec(), Map::new());
    file.resize(HEADER_BYTES, 0);
    for section in sections.split(|&byte| byte == SEPARATOR) {
        let mut parts = section.splitn(2, |&byte| byte == b'\n');
        let [name, data] = [(); 2].map(|()| parts.next().unwrap_or_default());
        file.resize(file.len().next_multiple_of(ALIGNMENT), 0);
        let entry =
            json!({"offset": file.len(), "length": data.len(), "crc": crc32fast::hash(data)});
        index.insert(String::from_utf8_lossy(name).into(), entry);
        file.extend(data);
    }
    let offset = file.len() as u64;
    file[16..24].copy_from_slice(&offset.to_le_bytes());
    serde_json::to_writer(&mut file, &index).unwrap();
    file
}

/// Sets the file's length and the checksum of its index, if it has room for them.
fn mend_header(file: &mut [u8]) -> Option<()> {
    let offset = u64::from_le_bytes(file.get(..HEADER_BYTES)?[16..24].try_into().ok()?);
    let (checksum, length) = (crc32fast::hash(file.get(offset as usize..)?), file.len() as u64);
    file[12..16].copy_from_slice(&checksum.to_le_bytes());
    file[24..32].copy_from_slice(&length.to_le_bytes());
    Some(())
}
