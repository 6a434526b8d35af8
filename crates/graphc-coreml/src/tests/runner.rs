//! Writes a package, and runs it in the interpreter and as compiled code.

use std::fs;
use std::path::{Path, PathBuf};

use graphc::{CompileOptions, Model, NDArray, Outputs, Stage};
use graphc_ir::Constant;
use prost::Message;
use tempfile::TempDir;

use super::notation::{Draft, constant};
use crate::proto::{self, Kind};

pub const SPECIFICATION: &str = "Data/com.apple.CoreML/model.mlmodel";
pub const WEIGHTS: &str = "Data/com.apple.CoreML/weights/weight.bin";
pub const MANIFEST: &str = r#"{
    "itemInfoEntries": {"A": {"path": "com.apple.CoreML/weights"},
                        "B": {"path": "com.apple.CoreML/model.mlmodel"}},
    "rootModelIdentifier": "B"
}"#;

/// A package in a folder of its own, which goes with it.
pub struct Written {
    pub path: PathBuf,
    pub folder: TempDir,
}

impl Draft {
    pub fn write(self) -> Written {
        let folder = tempfile::tempdir().unwrap();
        let written = Written { path: folder.path().join("net.mlpackage"), folder };
        fs::create_dir_all(written.path.join(WEIGHTS).parent().unwrap()).unwrap();
        let (description, kind) = (Some(self.description), Some(Kind::MlProgram(self.program)));
        written.replace(SPECIFICATION, proto::Model { description, kind }.encode_to_vec());
        written.replace(WEIGHTS, self.weights);
        written.replace("Manifest.json", MANIFEST);
        written
    }
}

impl Written {
    pub fn new(text: &str) -> Self {
        Draft::parse(text).write()
    }

    pub fn replace(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path.join(name), contents).unwrap();
    }

    pub fn load(&self) -> Model {
        Model::load(&self.path).unwrap()
    }

    /// Why it can't be loaded or imported.
    #[track_caller]
    pub fn refusal(&self) -> String {
        refusal(&self.path)
    }
}

#[track_caller]
pub fn refusal(path: &Path) -> String {
    let imported = Model::load(path).and_then(|model| model.dump(Stage::Import, &options(), &[]));
    imported.unwrap_err().to_string()
}

pub fn options() -> CompileOptions {
    CompileOptions::default().threads(1)
}

pub fn array(text: &str) -> NDArray {
    let x = constant(text);
    NDArray::from_blob(x.scalar_type(), x.data(), x.shape()).unwrap()
}

/// Arrays as in `x=fp32[2]:1,2 y=int32[]:3`.
fn named(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split_whitespace().map(|word| word.split_once('=').unwrap())
}

/// The outputs must be exactly these.
#[track_caller]
pub fn assert_outputs(outputs: &Outputs, expected: &str) {
    assert_eq!(outputs.iter().count(), named(expected).count());
    for (name, wanted) in named(expected) {
        let y = &outputs[name];
        let got = Constant::new(y.scalar_type(), y.shape(), y.to_blob().unwrap()).unwrap();
        let [got, wanted] =
            [got, constant(wanted)].map(|x| (x.descriptor(), x.numbers().collect::<Vec<_>>()));
        assert_eq!(got, wanted, "`{name}`");
    }
}

/// Checks `main` in the interpreter, and compiled for any sizes and for those of the inputs.
#[track_caller]
pub fn check(program: &str, inputs: &str, expected: &str) {
    let (package, arrays) =
        (Written::new(program), named(inputs).map(|(name, x)| (name, array(x))));
    let (model, arrays) = (package.load(), arrays.collect::<Vec<_>>());
    let views: Vec<_> = arrays.iter().map(|(name, x)| (*name, x.view())).collect();
    assert_outputs(&model.interpret("main", &options(), &views).unwrap(), expected);
    let pinned = arrays.iter().fold(options(), |options, (name, x)| options.shape(name, x.shape()));
    for options in [options(), pinned] {
        let main = model.compile(&options).unwrap().function("main").unwrap();
        assert_outputs(&main.run(views.clone()).unwrap(), expected);
    }
}

#[track_caller]
pub fn assert_mentions(message: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(message.contains(part), "no `{part}` in: {message}"));
}
