//! Models on disk, and their external data.

use std::fs;
use std::path::Path;

use graphc_ir::{Result, Specialization};
use graphc_tensor::file::tensor_proto::StringStringEntryProto;
use prost::Message;

use super::notation::{Case, constant};
use super::runner::{USUAL, execute, import};
use crate::OnnxModel;

const MODEL: &str = "x = f32[2] 1; w = f32[2] 5 6; y = Add(x, w); y == f32[2] 6 7";

/// The model, with its weights at this offset of another file.
fn external(location: &str, offset: &str) -> Vec<u8> {
    with_external_weights(MODEL, &[("location", location), ("offset", offset)])
}

fn with_external_weights(text: &str, entries: &[(&str, &str)]) -> Vec<u8> {
    let mut model = Case::parse(text).in_form(USUAL);
    let weights = &mut model.graph.as_mut().unwrap().initializer[0];
    let entry = |&(key, value): &(&str, &str)| StringStringEntryProto {
        key: key.into(),
        value: value.into(),
    };
    weights.external_data = entries.iter().map(entry).collect();
    (weights.data_location, weights.raw_data) = (1, Default::default());
    model.encode_to_vec()
}

/// Writes the weights at offset 3, where they are not aligned.
fn write_weights(path: &Path) {
    fs::write(path, [&[0; 3], &constant("f32[2] 5 6").data()[..], &[0; 5]].concat()).unwrap();
}

fn run(model: &OnnxModel) -> Result<()> {
    let graph = import(model, &[], Specialization::default())?;
    Case::parse(MODEL).assert_results(&execute(&graph, &[constant("f32[2] 1")])?, MODEL);
    Ok(())
}

#[test]
fn external_data_is_found_beside_the_model_and_travels_with_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    fs::create_dir(folder.path().join("data")).unwrap();
    write_weights(&folder.path().join("data/w.bin"));
    fs::write(&path, external("data/w.bin", "3")).unwrap();
    let model = OnnxModel::load(&path).unwrap();
    run(&model).unwrap();

    drop(folder);
    run(&OnnxModel::from_parts(model.bytes().clone(), model.external_files()).unwrap()).unwrap();
    let alone = OnnxModel::from_bytes(model.bytes().clone()).unwrap_err();
    assert!(alone.message.contains("`data/w.bin`"), "{alone}");
}

#[cfg(unix)]
#[test]
fn the_links_of_a_hub_cache_are_followed() {
    let cache = tempfile::tempdir().unwrap();
    let snapshot = cache.path().join("snapshot");
    fs::create_dir(&snapshot).unwrap();
    fs::write(cache.path().join("1a"), external("w.bin", "3")).unwrap();
    write_weights(&cache.path().join("2b"));
    std::os::unix::fs::symlink("../1a", snapshot.join("model.onnx")).unwrap();
    std::os::unix::fs::symlink("../2b", snapshot.join("w.bin")).unwrap();
    run(&OnnxModel::load(snapshot.join("model.onnx")).unwrap()).unwrap();
}

#[test]
fn external_data_must_lie_inside_the_folder_and_the_file() {
    let root = tempfile::tempdir().unwrap();
    let (outside, folder) = (root.path().join("w.bin"), root.path().join("model"));
    fs::create_dir(&folder).unwrap();
    write_weights(&outside);
    write_weights(&folder.join("w.bin"));
    let fault = |location: &str, offset: &str| {
        fs::write(folder.join("model.onnx"), external(location, offset)).unwrap();
        OnnxModel::load(folder.join("model.onnx"))
            .and_then(|model| run(&model))
            .unwrap_err()
            .to_string()
    };
    assert!(fault("../w.bin", "3").contains("not inside the model's folder"));
    assert!(fault("a/../../w.bin", "3").contains("not inside the model's folder"));
    assert!(fault(outside.to_str().unwrap(), "3").contains("not inside the model's folder"));
    assert!(fault("gone.bin", "3").contains("can't read the external data"));
    fs::write(folder.join("lfs.bin"), "version https://git-lfs.github.com/spec/v1\n").unwrap();
    assert!(fault("lfs.bin", "3").contains("lfs.bin: this is a Git LFS pointer"));
    assert!(fault("", "3").contains("is not a file"));
    assert_eq!(
        fault("w.bin", "9"),
        "the initializer `w`: `w.bin` has 16 bytes, and the data ends at 17"
    );
    assert!(fault("w.bin", "-1").contains("`-1` is not a byte count"));
}

#[test]
fn a_length_of_zero_stands_for_the_tensor_s_own() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    write_weights(&folder.path().join("w.bin"));
    let entries = [("location", "w.bin"), ("offset", "3"), ("length", "0")];
    fs::write(&path, with_external_weights(MODEL, &entries)).unwrap();
    run(&OnnxModel::load(&path).unwrap()).unwrap();
}

#[test]
fn a_tensor_with_no_elements_needs_no_data() {
    let text = "x = f32[2] 1; w = f32[0]; y = Concat(x, w) axis=0; y == f32[2] 1";
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    fs::write(folder.path().join("empty.bin"), []).unwrap();
    for (location, offset) in [("empty.bin", "0"), ("empty.bin", "4096"), ("absent.bin", "0")] {
        let entries = [("location", location), ("offset", offset), ("length", "0")];
        fs::write(&path, with_external_weights(text, &entries)).unwrap();
        let graph = import(&OnnxModel::load(&path).unwrap(), &[], Specialization::default());
        let results = execute(&graph.unwrap(), &[constant("f32[2] 1")]).unwrap();
        Case::parse(text).assert_results(&results, text);
    }
}

#[test]
fn weights_stay_in_the_model_s_bytes() {
    fn is_shareable(_: &(impl Send + Sync)) {}
    let model = OnnxModel::from_bytes(Case::parse(MODEL).in_form(USUAL).encode_to_vec()).unwrap();
    is_shareable(&model);
    let graph = import(&model, &[], Specialization::default()).unwrap();
    let weights = graph.constant(graph.names()["w"]).unwrap();
    assert!(model.bytes().as_ptr_range().contains(&weights.data().as_ptr()));
    assert_eq!(model.operator_counts(), [("Add".into(), 1)].into());
}
