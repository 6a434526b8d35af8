//! The text form.

#![no_main]

use graphc_ir::Error;
use libfuzzer_sys::{Corpus, fuzz_target};

fuzz_target!(|source: &str| -> Corpus {
    // It would open any file that the fuzzer names.
    if source.contains("load") {
        return Corpus::Reject;
    }
    let outcome = graphc_text::text::parse(source, None);
    graphc_fuzz::check(outcome.map_err(|error| Error::new(error.kind, error.message)));
    Corpus::Keep
});
