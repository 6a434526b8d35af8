//! Decoding and importing ONNX.

#![no_main]

use graphc_ir::{Imported, Specialization};
use graphc_onnx::OnnxModel;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let model = OnnxModel::from_bytes(bytes.to_vec());
    match model.and_then(|model| model.import(&Specialization::default())) {
        Ok(Imported::Guarded(_)) => {}
        Ok(Imported::Module(module)) => graphc_fuzz::check(Ok(module)),
        Err(error) => graphc_fuzz::check(Err(error)),
    }
});
