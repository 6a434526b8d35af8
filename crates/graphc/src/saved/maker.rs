//! Who may run a file's stored machine code: the same build, on the same kind of CPU.
//!
//! Code and plans rely on much that no version number follows, such as the runtime's table of
//! functions. So a build is known by the sources of its crates.

use crate::frontend::Format;

/// Every crate that has a part in making or running a program, except the importers.
const SOURCES: [(&str, u64); 9] = [
    ("graphc", graphc_digest::of_sources!()),
    ("graphc-codegen", graphc_codegen::SOURCE_DIGEST),
    ("graphc-ir", graphc_ir::SOURCE_DIGEST),
    ("graphc-passes", graphc_passes::SOURCE_DIGEST),
    ("graphc-routines", graphc_routines::SOURCE_DIGEST),
    ("graphc-runtime", graphc_runtime::SOURCE_DIGEST),
    ("graphc-schedule", graphc_schedule::SOURCE_DIGEST),
    ("graphc-tensor", graphc_tensor::SOURCE_DIGEST),
    ("graphc-text", graphc_text::SOURCE_DIGEST),
];

/// This build and this kind of CPU, and last the importer of a model in `format`.
pub(crate) fn describe(format: Option<Format>) -> String {
    let (release, cpu) = (env!("CARGO_PKG_VERSION"), graphc_codegen::host_features());
    let importer = format.and_then(importer_digest).map(|digest| ("importer", digest));
    let crates = SOURCES.into_iter().chain(importer);
    let crates = crates.map(|(name, digest)| format!("{name} {digest:016x}\n"));
    format!("graphc {release} for {cpu}\n{}", String::from_iter(crates))
}

/// Whether `stored` is what [`describe`] gives here. A build that lacks the model's importer runs
/// the code whichever importer it came from, as it could not compile the model itself.
pub(crate) fn is_this_build(stored: &[u8], format: Option<Format>) -> bool {
    stored.starts_with(describe(format).as_bytes())
}

#[allow(unreachable_patterns, reason = "the arms depend on the features")]
fn importer_digest(format: Format) -> Option<u64> {
    match format {
        #[cfg(feature = "onnx")]
        Format::Onnx => Some(graphc_onnx::SOURCE_DIGEST),
        #[cfg(feature = "coreml")]
        Format::CoreMl => Some(graphc_coreml::SOURCE_DIGEST),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_crate_that_this_one_uses_has_a_digest() {
        let manifest = include_str!("../../Cargo.toml");
        let words = manifest.split(|c: char| !c.is_ascii_lowercase() && c != '-');
        let apart = ["graphc-coreml", "graphc-onnx", "graphc-digest"];
        for name in words.filter(|word| word.starts_with("graphc-") && !apart.contains(word)) {
            assert!(SOURCES.iter().any(|(own, _)| *own == name), "{name}");
        }
    }

    #[test]
    fn a_change_in_any_crate_makes_another_build() {
        for format in Format::ALL.map(Some) {
            let own = describe(format);
            assert!(is_this_build(own.as_bytes(), format) && is_this_build(own.as_bytes(), None));
            let digests = SOURCES.into_iter().map(|(_, digest)| digest);
            for digest in digests.chain(format.and_then(importer_digest)) {
                let other = own.replace(&format!("{digest:016x}"), &format!("{:016x}", !digest));
                assert!(!is_this_build(other.as_bytes(), format));
            }
        }
    }
}
