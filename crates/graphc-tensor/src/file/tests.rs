use std::fs;
use std::io::Write;
use std::path::PathBuf;

use super::*;

const NO_NAMES: &[&str] = &[];

/// A file that another library wrote, as `fixtures/make.py` shows.
fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src/file/fixtures").join(name)
}

fn summary(array: &NDArray) -> String {
    format!("{array:?}").split_whitespace().collect::<Vec<_>>().join(" ")
}

fn fault<T>(result: Result<T, FileError>) -> String {
    result.err().expect("an error").fault.to_string()
}

fn counting(shape: &[usize]) -> NDArray {
    let count = shape.iter().product::<usize>() as i32;
    NDArray::from_elements(&(0..count).collect::<Vec<_>>(), shape).unwrap()
}

fn npy_file(header: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

#[test]
fn files_from_other_libraries_are_read() {
    let fortran = read_array(&fixture("fortran big-endian.npy")).unwrap();
    assert_eq!(fortran.as_slice::<f32>().unwrap(), [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
    assert_eq!(summary(&read_array(&fixture("typed.pb")).unwrap()), "i4[3] [ 1, -2, 7]");

    for name in ["compressed.npz", "arrays.safetensors"] {
        let arrays = read_arrays(&fixture(name), Role::Input, NO_NAMES).unwrap();
        let mut lines: Vec<_> =
            arrays.iter().map(|(key, x)| format!("{key} {}", summary(x))).collect();
        lines.sort();
        let halves = "serving_default_input_2:0 f16[2, 3] [[0.0, 1.0, 2.0], [3.0, 4.0, 5.0]]";
        let expected =
            ["a/b i64[] -7", "größe bool[2] [false, true]", "past.0.key u16[2, 0] []", halves];
        assert_eq!(lines, expected);
    }
}

#[test]
fn every_type_comes_back_or_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    for (file, types_held) in [("a.NPY", 12), ("a b.Npz", 12), ("a.safetensors", 19), ("a.PB", 23)]
    {
        let (path, mut held) = (folder.path().join(file), 0);
        for &ty in ScalarType::ALL {
            let bytes: Vec<u8> = (0..12 * ty.bits() / 8).map(|at| (at % 5 % 2) as u8).collect();
            let array = NDArray::from_bytes(ty, &bytes, [3, 4]).unwrap();
            let view = array.view().transposed();
            if let Err(error) = write_arrays(&path, Role::Output, &[("a/b:0", view.view())]) {
                assert!(error.to_string().contains(&format!("can't hold this {ty}")), "{error}");
                continue;
            }
            let (scalar_type, shape, data) = ArrayFile::open(&path).unwrap().packed(None).unwrap();
            assert_eq!(
                (scalar_type, shape, &*data),
                (ty, view.shape(), &*view.to_bytes().unwrap())
            );
            held += 1;
        }
        assert_eq!(held, types_held, "{file}");
    }
}

#[test]
fn a_large_fortran_array_is_read_in_parts() {
    let array = counting(&[70_001, 3, 1]);
    let header = "{'descr': '<i4', 'fortran_order': True, 'shape': (70001, 3, 1), }";
    let file = npy_file(header, &array.view().transposed().to_bytes().unwrap());
    let read = npy::read(&*file, file.len() as u64).unwrap();
    assert!(read.as_slice::<i32>().unwrap() == array.as_slice::<i32>().unwrap());
}

#[test]
fn a_folder_goes_by_position() {
    let folder = tempfile::tempdir().unwrap();
    let (path, array) = (folder.path().join("new/"), counting(&[12]));
    let names: Vec<_> = (0..12).map(|position| format!("y{position}")).collect();
    let part = |at: usize| (&*names[at], array.view().slice(0, at..at + 1).unwrap());
    write_arrays(&path, Role::Output, &(0..12).map(part).collect::<Vec<_>>()).unwrap();

    assert!(path.join("output_11.pb").is_file());
    let read = read_arrays(&path, Role::Output, &names).unwrap();
    assert_eq!((read.len(), &*read[10].0, read[10].1.get([0])), (12, "y10", Ok(10)));
    assert!(read_arrays(&path, Role::Input, &names).unwrap().is_empty());
    assert!(fault(read_arrays(&path, Role::Output, &names[..2])).contains("output 2"));
}

#[test]
fn safetensors_stay_in_their_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("w.safetensors");
    write_arrays(&path, Role::Input, &[("w", counting(&[4]).view())]).unwrap();
    let (_, _, data) = ArrayFile::open(&path).unwrap().packed(Some("w")).unwrap();
    assert!(!data.is_stale());
    fs::File::options().append(true).open(&path).unwrap().write_all(b"more").unwrap();
    assert!(data.is_stale());
}

#[test]
fn a_file_that_is_cut_after_it_was_opened_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["x.npy", "x.npz", "x.safetensors", "x.pb"] {
        let path = folder.path().join(name);
        write_arrays(&path, Role::Input, &[("x", counting(&[100_000]).view())]).unwrap();
        let mut file = ArrayFile::open(&path).unwrap();
        fs::File::options().write(true).open(&path).unwrap().set_len(200).unwrap();
        let message = fault(file.read(None));
        assert!(message.contains("has changed"), "{name}: {message}");
    }
}

#[test]
fn bad_files_are_called_what_they_are() {
    let folder = tempfile::tempdir().unwrap();
    let read = |name: &str, contents: &[u8]| {
        fs::write(folder.path().join(name), contents).unwrap();
        fault(read_array(&folder.path().join(name)))
    };
    let with_shape = |shape: &str| {
        let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}");
        read("x.npy", &npy_file(&header, &[0; 4]))
    };
    let from = |file, name| fault(ArrayFile::open(&fixture(file)).unwrap().read(name));
    let faults = [
        (read("x.pb", b""), "empty"),
        (read("x.npz", b"version https://git-lfs.github.com/spec/v1\noid sha256:1"), "Git LFS"),
        (read("x.safetensors", b"\n\n<!DOCTYPE html><html>"), "HTML page"),
        (read("x.csv", b"1,2"), "ends in .npy"),
        (read("x.npy", b"1,2,3,4,5"), "NumPy's mark"),
        (with_shape("(1000000000000,)"), "cut short"),
        (with_shape("(1099511627776, 1099511627776)"), "cut short"),
        (with_shape("(-1,)"), "its header is"),
        (from("unsupported.npz", Some("complex")), "array \"complex\": the element type \"<c8\""),
        (from("unsupported.npz", Some("record")), "a record"),
        (from("unsupported.npz", Some("x")), "no array named \"x\"; the file has [\"complex\""),
        (from("arrays.safetensors", None), "expected one array"),
    ];
    for (message, expected) in faults {
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn cut_and_damaged_files_are_errors() {
    let (folder, array) = (tempfile::tempdir().unwrap(), counting(&[5]));
    for name in ["x.npy", "x.pb", "x.safetensors", "x.npz"] {
        let path = folder.path().join(name);
        write_array(&path, &array.view()).unwrap();
        let mut whole = fs::read(&path).unwrap();
        for len in 0..whole.len() {
            fs::write(&path, &whole[..len]).unwrap();
            assert!(read_array(&path).is_err(), "{name} cut to {len}");
        }
        if name.ends_with("npz") {
            let data = array.to_bytes().unwrap();
            let start = whole.windows(data.len()).position(|window| *window == *data).unwrap();
            whole[start] ^= 1;
            fs::write(&path, whole).unwrap();
            assert!(fault(read_array(&path)).contains("checksum"));
        }
    }
}

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.npz");
    fs::write(&path, "old").unwrap();
    let (good, bad) = (counting(&[9]), NDArray::zeros(ScalarType::BF16, [1]).unwrap());
    let message =
        fault(write_arrays(&path, Role::Output, &[("a", good.view()), ("b", bad.view())]));
    assert!(message.starts_with("array \"b\": NumPy can't hold this bf16"), "{message}");
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn replacing_a_file_keeps_its_links_and_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir().unwrap();
    let (file, link) = (folder.path().join("file"), folder.path().join("link"));
    fs::write(&file, "old").unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&file, &link).unwrap();
    write_atomically(&link, |out| Ok(out.write_all(b"new")?)).unwrap();
    assert!(link.is_symlink() && fs::read(&file).unwrap() == b"new");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}
