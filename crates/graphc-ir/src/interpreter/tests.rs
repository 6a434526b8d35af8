use graphc_tensor::ScalarType::{self, Bool, F16, F32, I4, I8, I32, I64, U8, U64};
use graphc_tensor::{Dim, NDArrayDescriptor, Number};

use crate::{Builder, Combine, Constant, Contraction, Convolution, MapFn, Op, Result, interpret};

fn array<N: Into<Number> + Copy>(ty: ScalarType, shape: &[usize], numbers: &[N]) -> Constant {
    Constant::from_numbers(ty, shape, numbers.iter().copied()).unwrap()
}

fn vector<N: Into<Number> + Copy>(ty: ScalarType, numbers: &[N]) -> Constant {
    array(ty, &[numbers.len()], numbers)
}

fn counting(ty: ScalarType, shape: &[usize]) -> Constant {
    Constant::from_numbers(ty, shape, 0..shape.iter().product::<usize>() as i64).unwrap()
}

fn try_node(op: Op, operands: &[Constant]) -> Result<Constant> {
    let mut b = Builder::new();
    let values: Vec<_> = operands.iter().map(|x| b.constant(x.clone()).unwrap()).collect();
    let y = b.node(op, &values)?;
    b.output("y", y)?;
    Ok(interpret(&b.finish(), &[])?.remove(0))
}

fn node(op: Op, operands: &[Constant]) -> Constant {
    try_node(op, operands).unwrap()
}

#[test]
fn integers_wrap_and_never_trap() {
    let on =
        |function, a: &[i32], b: &[i32]| node(Op::Map(function), &[vector(I8, a), vector(I8, b)]);
    assert_eq!(on(MapFn::Div, &[-7, 5, -128], &[2, 0, -1]), vector(I8, &[-3, 0, -128]));
    assert_eq!(on(MapFn::Rem, &[-7, 5, -128], &[2, 0, -1]), vector(I8, &[-1, 0, 0]));
    assert_eq!(on(MapFn::Shl, &[1, 1, 1], &[7, 8, -1]), vector(I8, &[-128, 0, 0]));
    assert_eq!(on(MapFn::Shr, &[-8, -8, 8], &[1, 9, -1]), vector(I8, &[-4, -1, 0]));
    let most = vector(U64, &[u64::MAX]);
    assert_eq!(node(Op::Map(MapFn::Mul), &[most.clone(), most]), vector(U64, &[1]));
    assert_eq!(node(Op::Map(MapFn::Not), &[vector(Bool, &[0, 1])]), vector(Bool, &[1, 0]));
    assert_eq!(node(Op::Map(MapFn::Not), &[vector(U8, &[1])]), vector(U8, &[254]));
}

#[test]
fn every_function_runs_on_every_type_that_it_accepts() {
    for &function in MapFn::PLAIN.iter().filter(|&&function| function != MapFn::Select) {
        for &ty in ScalarType::ALL {
            if let Ok(result) = function.result_type(&vec![ty; function.arity()]) {
                let y = node(Op::Map(function), &vec![counting(ty, &[3]); function.arity()]);
                assert_eq!(y.descriptor(), NDArrayDescriptor::new(result, [3]));
            }
        }
    }
}

#[test]
fn floats_round_once_and_keep_nan() {
    let sum = Op::Reduce { combine: Combine::Sum, axes: vec![0] };
    assert_eq!(node(sum, &[vector(F16, &[2048, 1, 1])]), vector(F16, &[2050]));
    let max = Op::Reduce { combine: Combine::Max, axes: vec![0] };
    let nan = node(max.clone(), &[vector(F32, &[1.0, f32::NAN, 2.0])]);
    assert!(nan.only_number().unwrap().to_f64().is_nan());
    assert_eq!(node(max, &[vector::<f32>(F32, &[])]), vector(F32, &[f32::NEG_INFINITY]));
    let rounded = node(Op::Map(MapFn::Round), &[vector(F32, &[0.5, 1.5, 2.5])]);
    assert_eq!(rounded, vector(F32, &[0, 2, 2]));
}

#[test]
fn elements_move_even_if_they_are_packed() {
    let on = |op| node(op, &[counting(I4, &[2, 3])]);
    assert_eq!(on(Op::Transpose(vec![1, 0])), array(I4, &[3, 2], &[0, 3, 1, 4, 2, 5]));
    let back = Op::Slice { axis: 1, start: 2.into(), step: -2, count: 2.into() };
    assert_eq!(on(back), array(I4, &[2, 2], &[2, 0, 5, 3]));
    let windows = Op::Window { axis: 0, size: 2.into(), stride: 2, dilation: 3 };
    assert_eq!(node(windows, &[counting(I4, &[7])]), array(I4, &[2, 2], &[0, 3, 2, 5]));
    let pad = Op::Pad(vec![(0.into(), 1.into()), (1.into(), 0.into())]);
    let padded = node(pad, &[counting(I4, &[1, 2]), Constant::scalar(I4, -1)]);
    assert_eq!(padded, array(I4, &[2, 3], &[-1, 0, 1, -1, -1, -1]));
    let joined = node(Op::Concat(1), &[counting(I4, &[2, 1]), counting(I4, &[2, 2])]);
    assert_eq!(joined, array(I4, &[2, 3], &[0, 0, 1, 1, 2, 3]));
}

#[test]
fn indices_broadcast_and_are_checked() {
    let (rows, columns) = (array(I32, &[2, 1], &[1, 0]), vector(I64, &[-1, 0]));
    let picked = node(Op::Gather(1), &[counting(F32, &[2, 2, 3]), rows, columns]);
    assert_eq!(picked, array(F32, &[2, 2, 2], &[5, 3, 2, 0, 11, 9, 8, 6]));
    let error = try_node(Op::Gather(0), &[counting(F32, &[3]), vector(I64, &[3])]).unwrap_err();
    assert_eq!(error.message, "the index 3 is out of range for axis 0 of size 3");

    let operands = [counting(I32, &[3]), vector(I32, &[10, 20, 30]), vector(I32, &[2, 0, -1])];
    let scatter = |combine| node(Op::Scatter { axis: 0, combine }, &operands);
    assert_eq!(scatter(None), vector(I32, &[20, 1, 30]));
    assert_eq!(scatter(Some(Combine::Sum)), vector(I32, &[20, 1, 42]));
}

#[test]
fn scans_and_products_sum_the_right_elements() {
    let scan = node(Op::Scan { combine: Combine::Sum, axis: 0 }, &[counting(I32, &[3, 2])]);
    assert_eq!(scan, array(I32, &[3, 2], &[0, 1, 2, 4, 6, 9]));
    let labels = Contraction { left: vec![0, 1], right: vec![1, 2], output: vec![2, 0] };
    let product = node(Op::Contraction(labels), &[counting(I32, &[2, 3]), counting(I32, &[3, 2])]);
    assert_eq!(product, array(I32, &[2, 2], &[10, 28, 13, 40]));
    let window = Convolution { strides: vec![2], dilations: vec![2], groups: 2 };
    let operands = [counting(F32, &[1, 2, 5]), array(F32, &[2, 1, 2], &[1, 10, -1, 2])];
    assert_eq!(node(Op::Convolution(window), &operands), array(F32, &[1, 2, 2], &[20, 42, 9, 11]));
}

#[test]
fn inputs_bind_symbols_and_must_meet_requirements() -> Result<()> {
    let mut b = Builder::new();
    b.input("longer", NDArrayDescriptor::new(F32, [Dim::named("n") + 1]))?;
    let x = b.input("x", NDArrayDescriptor::new(F32, ["n"]))?;
    let head = b.slice(x, 0, 0, 2)?;
    b.output("head", head)?;
    let graph = b.finish();
    let run = |sizes: [usize; 2]| interpret(&graph, &sizes.map(|size| counting(F32, &[size])));
    assert_eq!(run([4, 3])?, [vector(F32, &[0, 1])]);
    let clash = run([3, 3]).unwrap_err().message;
    assert_eq!(clash, "`longer` must be f32[n + 1] with n + 1 = 4, and is f32[3]");
    assert!(run([2, 1]).unwrap_err().message.contains("leave axis 0"));
    Ok(())
}

#[test]
fn a_branch_binds_sizes_and_fails_only_if_taken() -> Result<()> {
    let mut b = Builder::new();
    let condition = b.input("condition", NDArrayDescriptor::scalar(Bool))?;
    let count = b.input("count", NDArrayDescriptor::scalar(I64))?;
    let yes = b.body(|b| -> Result<_> {
        let count = b.bind(count, "count", (0, 4))?;
        Ok(vec![b.iota(I32, count)?])
    })?;
    let no = b.body(|b| b.iota(I32, 1).map(|x| vec![x]))?;
    let chosen = b.branch(condition, yes, no)?[0];
    let y = b.map_with(MapFn::Add, chosen, 1)?;
    b.output("y", y)?;
    let graph = b.finish();
    let run = |taken: bool, count| {
        interpret(&graph, &[Constant::scalar(Bool, taken), Constant::scalar(I64, count)])
    };
    assert_eq!(run(true, 3)?, [vector(I32, &[1, 2, 3])]);
    assert_eq!(run(false, 9)?, [vector(I32, &[1])]);
    assert_eq!(run(true, 9).unwrap_err().message, "`count` must be from 0 to 4, and is 9");
    Ok(())
}

#[test]
fn a_loop_carries_stacks_and_exits() -> Result<()> {
    let mut b = Builder::new();
    b.input("steps", NDArrayDescriptor::new(U8, ["n"]))?;
    let (index, trips) = (b.loop_index(), b.fresh_symbol("trips", (0, 100)));
    let body = b.body(|b| -> Result<_> {
        let total = b.input("", NDArrayDescriptor::scalar(I64))?;
        let step = b.size(I64, &Dim::from(&index))?;
        let next = b.add(total, step)?;
        Ok(vec![next, total, b.map_with(MapFn::Lt, next, 15)?])
    })?;
    let first = b.scalar(I64, 10)?;
    let results = b.repeat(body, &[first], (index, "n".into()), Some(trips))?;
    b.output("total", results[0])?;
    b.output("history", results[1])?;
    let graph = b.finish();
    for (limit, total, history) in
        [(0, 10, &[][..]), (2, 11, &[10, 10]), (9, 16, &[10, 10, 11, 13])]
    {
        let expected = [Constant::scalar(I64, total), vector(I64, history)];
        assert_eq!(interpret(&graph, &[counting(U8, &[limit])])?, expected);
    }
    Ok(())
}
