//! graphc for C and C++: a static and a shared library over the `graphc` crate.
//!
//! `include/graphc.h` is generated from these modules, so their doc comments are written for C
//! callers. Handles arrive as `Option`s of references, which makes a null one an error.

#![allow(clippy::missing_safety_doc, reason = "the header's opening states the one contract")]

mod context;
mod data_type;
mod model;
mod overlap;
mod pointer;
mod program;
mod status;
mod tensor;

#[cfg(test)]
mod tests {
    use std::{env, fs};

    #[test]
    fn the_header_is_current() {
        let path = |file| format!("{}/{file}", env!("CARGO_MANIFEST_DIR"));
        let config = cbindgen::Config::from_file(path("cbindgen.toml")).unwrap();
        let builder = cbindgen::Builder::new().with_config(config).with_src(path("src/lib.rs"));
        let mut header = Vec::new();
        builder.generate().unwrap().write(&mut header);
        if env::var_os("GRAPHC_WRITE_HEADER").is_some() {
            fs::write(path("include/graphc.h"), &header).unwrap();
        }
        let stored = fs::read_to_string(path("include/graphc.h")).unwrap();
        assert!(
            stored.lines().eq(str::from_utf8(&header).unwrap().lines()),
            "include/graphc.h is out of date; run this test with GRAPHC_WRITE_HEADER=1"
        );
    }
}
