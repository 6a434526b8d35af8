//! A digest of a crate's own sources, by which stored machine code is matched with its build.
//!
//! It needs no git and no other crate's files, so a checkout, a modified tree and a packaged crate
//! are all told apart by what they compile. It is a macro and not a build script because a macro
//! runs exactly when its crate is compiled, and so never causes a compilation of its own.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{env, fs, io};

use proc_macro::{Literal, TokenStream, TokenTree};

/// Expands to a `u64` that follows from the `.rs` files under the calling crate's `src`, apart from
/// those of modules named `tests`.
#[proc_macro]
pub fn of_sources(_: TokenStream) -> TokenStream {
    let package = env::var_os("CARGO_MANIFEST_DIR").expect("Cargo sets CARGO_MANIFEST_DIR");
    let sources = Path::new(&package).join("src");
    match digest(&sources) {
        Ok(digest) => TokenTree::from(Literal::u64_suffixed(digest)).into(),
        Err(cause) => panic!("{}: {cause}", sources.display()),
    }
}

fn digest(folder: &Path) -> io::Result<u64> {
    let entries = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = entries.collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.file_stem().is_some_and(|stem| stem != "tests"));
    paths.sort();
    let mut hasher = DefaultHasher::new();
    for path in paths {
        if path.is_dir() {
            (path.file_name(), digest(&path)?).hash(&mut hasher);
        } else if path.is_file() && path.extension().is_some_and(|ending| ending == "rs") {
            (path.file_name(), fs::read(&path)?).hash(&mut hasher);
        }
    }
    Ok(hasher.finish())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest_of(files: &[(&str, &str)]) -> u64 {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        digest(folder.path()).unwrap()
    }

    #[test]
    fn only_the_sources_of_the_library_count() {
        let (root, inner) = (("lib.rs", "mod a;"), ("a/mod.rs", "const A: u8 = 1;"));
        let first = digest_of(&[root, inner]);
        let others = [("tests.rs", "1"), ("a/tests/mod.rs", "2"), ("lib.rs.orig", "3")];
        assert_eq!(first, digest_of(&[&[inner, root], &others[..]].concat()));
        assert_ne!(first, digest_of(&[root, ("a/mod.rs", "const A: u8 = 2;")]));
        assert_ne!(first, digest_of(&[root, ("b/mod.rs", inner.1)]));
    }
}
