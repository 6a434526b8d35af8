//! The JSON form.

#![no_main]

libfuzzer_sys::fuzz_target!(|source: &str| graphc_fuzz::check(graphc_text::json::from_str(source)));
