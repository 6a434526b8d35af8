use graphc_ir::{Builder, Constant, Graph, Result, interpret, verify};
use graphc_tensor::NDArrayDescriptor;
use graphc_tensor::ScalarType::F32;
use insta::assert_snapshot;

use super::{parse, side_by_side};
use crate::watch;

/// `softmax(log(sqrt(x)) + mask)`, where the mask hides the second element.
fn masked() -> Result<Graph> {
    let mut b = Builder::new();
    let x = b.input("x", NDArrayDescriptor::new(F32, [2]))?;
    b.set_origin("root");
    let root = b.sqrt(x)?;
    b.set_origin("logarithm");
    let scores = b.log(root)?;
    b.set_origin("attention");
    let kept = b.constant(Constant::from_numbers(F32, [2], [1, 0])?)?;
    let mask = b.log(kept)?;
    let scores = b.add(scores, mask)?;
    let y = b.softmax(scores, 0)?;
    b.output("y", y)?;
    Ok(b.finish())
}

#[test]
fn the_first_faulty_node_is_named_and_a_mask_is_not() -> Result<()> {
    let watched = watch(&masked()?)?;
    verify(&watched)?;
    let run = |x: [f32; 2]| interpret(&watched, &[Constant::from_numbers(F32, [2], x)?]);
    assert_eq!(run([4.0, 9.0])?, [Constant::from_numbers(F32, [2], [1, 0])?]);
    let blame = |x| run(x).unwrap_err().to_string();
    assert_eq!(blame([0.0, -1.0]), "root: sqrt yields NaN or infinity");
    assert_eq!(blame([0.0, 1.0]), "logarithm: log yields NaN or infinity");
    assert_eq!(blame([1.0, f32::NAN]), "the input `x` holds NaN or infinity");
    Ok(())
}

#[test]
fn nodes_in_a_loop_are_watched() -> Result<()> {
    let source = "fn main(x: f32[n]) -> (y) { y = for i in 0..4 with (a = x) { yield a * a } }";
    let watched = watch(&parse(source))?;
    verify(&watched)?;
    let run = |x: f32| interpret(&watched, &[Constant::from_numbers(F32, [1], [x])?]);
    assert_eq!(run(2.0)?, [Constant::from_numbers(F32, [1], [65536])?]);
    assert!(run(1e3).unwrap_err().message.ends_with("mul yields NaN or infinity"));
    Ok(())
}

#[test]
fn one_node() {
    let source = "
        fn main(i: i32[n]) -> (y) {
          y = f16(i)
        }";
    assert_snapshot!(side_by_side(source, &watch(&parse(source)).unwrap()));
}
