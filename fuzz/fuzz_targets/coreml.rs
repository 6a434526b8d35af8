//! Decoding and importing Core ML. An input is a specification, and then perhaps its weights.

#![no_main]

use graphc_coreml::CoreMlModel;
use graphc_ir::{Module, Result, Specialization};

const SEPARATOR: &[u8] = b"\xfeweights\xfe";

libfuzzer_sys::fuzz_target!(|input: &[u8]| graphc_fuzz::check(import(input)));

fn import(input: &[u8]) -> Result<Module> {
    let (specification, weights) = match input.windows(SEPARATOR.len()).position(|x| x == SEPARATOR)
    {
        Some(at) => (&input[..at], &input[at + SEPARATOR.len()..]),
        None => (input, &[][..]),
    };
    let files = [("weights/weight.bin".into(), weights.to_vec().into())].into();
    let model = CoreMlModel::from_parts(specification.to_vec().into(), &files)?;
    let mut module = Module::default();
    for name in model.signatures().iter().map(|signature| &signature.name) {
        module.functions.push((name.clone(), model.import(name, &Specialization::default())?));
    }
    Ok(module)
}
