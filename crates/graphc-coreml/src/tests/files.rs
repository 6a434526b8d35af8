//! Packages on disk, whole and damaged, and as saved programs.

use std::fs;

use graphc::{Error, Model, Program};

use super::notation::Draft;
use super::runner::*;

const LAYER: &str = "input x:fp32[?,2]; w:fp32[1,2] = const val=@fp32[1,2]:1,10
    y:fp32[?,1] = linear x=x weight=w; return y";

#[test]
fn several_functions_are_saved_and_loaded_without_their_package() {
    let package = Written::new(&format!(
        "function layer CoreML8; {LAYER}
         function count CoreML8; input x:fp16[1]; state total:fp16[1]
         old:fp16[1] = read_state input=total; y:fp16[1] = add x=old y=x
         = write_state input=total data=y; return y"
    ));
    let (model, saved) = (package.load(), package.folder.path().join("net.gcx"));
    assert_eq!(model.operator_counts().unwrap()["linear"], 1);
    model.compile(&options().dim_bounds("x_0", 1..=4)).unwrap().save(&saved).unwrap();
    fs::remove_dir_all(&package.path).unwrap();
    // SAFETY: this test has just written the file.
    let trusted = unsafe { Program::load_trusted(&saved) }.unwrap();
    assert_eq!(trusted.compilations(), 0);
    for program in [trusted, Program::load(&saved).unwrap()] {
        let layer = program.function("layer").unwrap();
        let y = layer.run([("x", array("fp32[2,2]:1,2,3,4").view())]).unwrap();
        assert_outputs(&y, "y=fp32[2,1]:21,43");
        assert!(layer.run([("x", array("fp32[5,2]:0").view())]).is_err());
        let mut count = program.function("count").unwrap().context().unwrap();
        for expected in ["y=fp16[1]:2", "y=fp16[1]:4"] {
            assert_outputs(&count.run([("x", array("fp16[1]:2").view())]).unwrap(), expected);
        }
    }
}

#[test]
fn a_package_is_found_as_users_name_it() {
    let package = Written::new(LAYER);
    let renamed = package.folder.path().join("Mein Netz.MLPackage");
    fs::rename(&package.path, &renamed).unwrap();
    for path in [renamed.join(""), renamed.join(SPECIFICATION), renamed] {
        assert_eq!(Model::load(path).unwrap().weights().unwrap().len(), 1);
    }
}

#[test]
fn weights_that_are_written_after_loading_are_noticed() {
    let package = Written::new(LAYER);
    let model = package.load();
    package.replace(WEIGHTS, [0; 200]);
    assert!(matches!(model.compile(&options()), Err(Error::SourceChanged)));
}

#[test]
fn damage_is_named() {
    let weights = Draft::parse(LAYER).weights;
    let of_another_type = Draft::parse(&LAYER.replace("@fp32", "@int32")).weights;
    for (file, contents, cause) in [
        ("Manifest.json", &b"{"[..], "Manifest.json: EOF"),
        ("Manifest.json", b"[]", "Manifest.json names no root model"),
        (SPECIFICATION, b"\xff\xff", "not a Core ML model"),
        (SPECIFICATION, b"", "empty"),
        (WEIGHTS, b"version https://git-lfs.github.com/spec/v1", "LFS"),
        (WEIGHTS, &weights[..weights.len() - 1], "has 39 bytes, and the data ends at 40"),
        (WEIGHTS, &weights[4..], "is no file of weights"),
        (WEIGHTS, &of_another_type, "has no array of fp32 at byte 8"),
    ] {
        let package = Written::new(LAYER);
        package.replace(file, contents);
        assert_mentions(&package.refusal(), &[cause]);
    }
    for file in ["Manifest.json", SPECIFICATION, WEIGHTS] {
        let package = Written::new(LAYER);
        fs::remove_file(package.path.join(file)).unwrap();
        assert_mentions(&package.refusal(), &["net.mlpackage", "can't read", file]);
    }
}

#[test]
fn a_specification_with_any_byte_changed_causes_no_panic() {
    let package = Written::new(LAYER);
    let model = crate::CoreMlModel::load(&package.path).unwrap();
    let mut refused = 0;
    for (at, change) in (0..model.specification().len()).flat_map(|at| [(at, 1), (at, 0x7f)]) {
        let mut bytes = model.specification().to_vec();
        bytes[at] ^= change;
        let changed = crate::CoreMlModel::from_parts(bytes.into(), model.weight_files());
        refused +=
            usize::from(changed.and_then(|x| x.import("main", &Default::default())).is_err());
    }
    assert!(refused > model.specification().len());
}

#[test]
fn what_is_no_package_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let zipped = folder.path().join("net.mlpackage");
    fs::write(&zipped, "PK").unwrap();
    assert_mentions(&refusal(&zipped), &["net.mlpackage", "unzip"]);
    assert_mentions(&refusal(&folder.path().join("net.mlmodelc")), &["give its .mlpackage"]);
}

#[test]
fn no_name_leads_out_of_the_package() {
    let beside = |package: &Written, file: &str| {
        let outside = package.folder.path().join("outside");
        fs::copy(package.path.join(file), &outside).unwrap();
        outside
    };
    let package = Written::new(LAYER);
    beside(&package, SPECIFICATION);
    package.replace(
        "Manifest.json",
        MANIFEST.replace("com.apple.CoreML/model.mlmodel", "../../outside"),
    );
    assert_mentions(&package.refusal(), &["leads out of the package"]);

    let other = Written::new(LAYER);
    let absolute = beside(&other, WEIGHTS).display().to_string();
    for name in ["@model_path/../../../outside", &absolute] {
        let mut draft = Draft::parse(LAYER);
        let body = draft.program.functions.values_mut().flat_map(|main| main.blocks.values_mut());
        let literal = body.flat_map(|body| body.operations[0].attributes.values_mut()).next();
        literal.unwrap().in_file.as_mut().unwrap().name = name.into();
        let package = draft.write();
        beside(&package, WEIGHTS);
        assert_mentions(&package.refusal(), &["leads out of the package"]);
    }
}

#[cfg(unix)]
#[test]
fn the_links_of_a_hub_cache_are_followed() {
    let package = Written::new(LAYER);
    let blobs = package.folder.path().join("blobs");
    fs::create_dir(&blobs).unwrap();
    for (number, file) in [WEIGHTS, SPECIFICATION, "Manifest.json"].into_iter().enumerate() {
        let target = format!("{}blobs/{number}", "../".repeat(file.split('/').count()));
        fs::rename(package.path.join(file), blobs.join(number.to_string())).unwrap();
        std::os::unix::fs::symlink(target, package.path.join(file)).unwrap();
        for path in [&package.path, &package.path.join(SPECIFICATION)] {
            let program = Model::load(path).unwrap().compile(&options()).unwrap();
            let y = program.function("main").unwrap().run([("x", array("fp32[1,2]:1,2").view())]);
            assert_outputs(&y.unwrap(), "y=fp32[1,1]:21");
        }
    }
}

#[test]
fn names_need_not_be_utf8() {
    let package =
        Written::new("input x:fp32[1]; qQq:fp32[1] = abs x=x; y:fp32[1] = add x=qQq y=x; return y");
    let mut bytes = fs::read(package.path.join(SPECIFICATION)).unwrap();
    while let Some(start) = bytes.windows(3).position(|name| name == b"qQq") {
        bytes[start + 1] = 0xff;
    }
    package.replace(SPECIFICATION, bytes);
    let main = package.load().compile(&options()).unwrap().function("main").unwrap();
    assert_outputs(&main.run([("x", array("fp32[1]:2").view())]).unwrap(), "y=fp32[1]:4");
}
