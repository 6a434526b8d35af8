//! What is unsupported or malformed.

use graphc::{Error, Model};
use prost::Message;

use super::notation::Draft;
use super::runner::{SPECIFICATION, Written, assert_mentions, options, refusal};
use crate::proto::{self, Kind, Skipped};

#[test]
fn one_message_lists_all_that_is_missing() {
    let mut draft = Draft::parse(
        "function main CoreML10; input x:fp32[2]; input d:12[2]; state s:fp16[2]
         a:fp32[2] = conv_quantized x=x; word:string[] = const val='FAST'
         b:fp32[2] = gelu x=x mode=word; c:fp32[2] = relu x=x slope=0.5
         block; = write_state input=s data=x; e:fp32[2] = custom_layer; return x
         block; return x
         y:fp32[2] = cond pred=true; return y",
    );
    draft.program.attributes = ["buildInfo", "scale"].map(|name| (name.into(), Skipped {})).into();
    let package = draft.write();
    let model = package.load();
    assert_eq!(model.operator_counts().unwrap()["custom_layer"], 1);
    let Err(Error::Unsupported(message)) = model.compile(&options()) else { panic!() };
    let expected = [
        "the model uses what graphc doesn't support:",
        "`FAST` as `mode` of gelu (only EXACT, TANH_APPROXIMATION, SIGMOID_APPROXIMATION)",
        "the attribute `scale` of the program",
        "the data type fp64",
        "the operator conv_quantized",
        "the operator custom_layer",
        "the opset CoreML10 (only CoreML5 to CoreML9)",
        "the parameter `slope` of relu",
        "write_state inside cond",
    ];
    assert_eq!(message, expected.join("\n  "));
}

#[test]
fn other_kinds_of_model_are_refused_by_name() {
    let package = Written::new("input x:fp32[1]; return x");
    for (kind, name) in [
        (Kind::NeuralNetwork(Skipped {}), "a NeuralNetwork;"),
        (Kind::NeuralNetworkClassifier(Skipped {}), "a NeuralNetworkClassifier;"),
        (Kind::Pipeline(Skipped {}), "a Pipeline;"),
    ] {
        let model = proto::Model { description: None, kind: Some(kind) };
        package.replace(SPECIFICATION, model.encode_to_vec());
        assert!(matches!(Model::load(&package.path), Err(Error::Unsupported(_))));
        assert_mentions(&package.refusal(), &[name, "mlprogram"]);
        assert_mentions(&refusal(&package.path.join(SPECIFICATION)), &[name]);
    }
}

#[test]
fn a_faulty_operation_is_named_with_its_fault() {
    for (operation, fault) in [
        ("y:fp32[2,3] = relu x=z", "relu `y`: no input or earlier operation gives `z`"),
        ("y:fp32[2,3] = add x=x", "the parameter `y` is missing"),
        ("y:fp32[2,3] = softmax x=x axis=x", "`axis` must hold constant integers"),
        ("y:fp32[2,3] = softmax x=x axis=2", "has no axis 2"),
        ("y:fp32[3,2] = relu x=x", "it gives f32[2, 3], and declares the shape [3, 2]"),
        ("y:int32[2,3] = relu x=x", "it gives f32[2, 3], and declares int32"),
        ("y:fp32[2,3] z:fp32[] = relu x=x", "it has 1 results, and declares 2"),
        ("y:fp32[?,?] = slice_by_index x=x begin=0, end=1,1", "`begin` has 1 entries"),
        ("y:fp32[2,1] z:fp32[2,1] = split x=x axis=1 num_splits=2", "the parts must add up"),
        ("y:fp32[2] = reduce_sum x=x axes=1,-1", "the axes [1, -1] repeat"),
        ("y:fp32[2,3] = read_state input=x", "`input` must hold states"),
        ("y:fp32[2,3] = cond pred=true", "it must have 2 blocks"),
        ("block; return x; y:fp32[2,3] = relu x=x", "it takes no block"),
        (
            "y:fp32[2,1] = topk x=x return_indices=false output_indices_dtype='int32'",
            "`output_indices_dtype` is not supported with these operands",
        ),
    ] {
        let package = Written::new(&format!("input x:fp32[2,3]; {operation}; return y"));
        assert_mentions(&package.refusal(), &[fault]);
    }
}
