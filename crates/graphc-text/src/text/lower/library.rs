//! The built-in functions. A new one is a row of the table, and a row in `docs/text-form.md`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use graphc_ir::{
    Builder, Combine, Contraction, Convolution, MapFn, Op, Padding, Pooling, ShortImage, Sliding,
    Value, ensure,
};
use graphc_tensor::dim::List;
use graphc_tensor::{Dim, InterleaveLayout, Layout, ScalarType};

use super::arguments::{Arguments, Parameter, Rest};
use super::item::{Item, alike};
use super::scope::Context;
use super::{Lowering, operators};
use crate::text::error::{Fault, Result};
use crate::text::syntax::Operator;

type Row = for<'a, 'f> fn(&mut Lowering<'a, 'f>, &mut Arguments<'a>) -> Result<Item>;

macro_rules! functions {
    (|$b:ident, $file:ident| $(
        $name:ident($($parameter:ident: $ty:ty $(= $default:expr)?),*) => $body:expr;
    )*) => {
        const TABLE: &[(&str, Row)] = &[$((stringify!($name), |lowering, arguments| {
            $(let $parameter = <$ty as Parameter>::take(lowering, arguments, stringify!($parameter))?;)*
            arguments.finish(&[$(stringify!($parameter)),*])?;
            $(let $parameter = $parameter
                $(.or_else(|| Some($default)))?
                .ok_or_else(|| arguments.missing(stringify!($parameter)))?;)*
            lowering.locate(arguments.function.span);
            #[allow(unused_variables)]
            let ($b, $file) = (&mut lowering.b, lowering.file);
            Ok(Item::from($body?))
        })),*];
    };
}

functions! { |b, file|
    // One node each, even where it changes nothing: dumps are written in these.
    sizes(dims: Vec<Dim>) => b.node(Op::Sizes(dims), &[]);
    cast(x: Value, to: ScalarType) => b.map(MapFn::Cast(to), &[x]);
    bitcast(x: Value, to: ScalarType) => b.map(MapFn::Bitcast(to), &[x]);
    iota(count: Dim, of: ScalarType = ScalarType::I64) => b.iota(of, count);
    reshape(x: Value, shape: Vec<Dim>) => match shape.contains(&Dim::from(-1)) {
        true => b.reshape_inferring(x, &shape),
        false => b.node(Op::Reshape(shape), &[x]),
    };
    transpose(x: Value, order: Option<Vec<i64>> = None) => transpose(b, x, order);
    broadcast(x: Value, shape: Vec<Dim>) => b.node(Op::Broadcast(shape), &[x]);
    slice(x: Value, axis: i64, start: Dim, count: Dim, step: i64 = 1) =>
        b.node(Op::Slice { axis: b.axis(x, axis)?, start, step, count }, &[x]);
    window(x: Value, axis: i64, size: Dim, stride: usize = 1, dilation: usize = 1) =>
        b.node(Op::Window { axis: b.axis(x, axis)?, size, stride, dilation }, &[x]);
    pad(x: Value, amounts: Vec<(Dim, Dim)>, fill: Option<Item> = None) => pad(b, x, amounts, fill);
    concat(parts: Rest, axis: i64 = 0) => {
        let parts = parts.alike(b)?;
        b.concat(&parts, b.axis(parts[0], axis)?)
    };
    gather(x: Value, indices: Rest, axis: i64 = 0) =>
        on_all(b, Op::Gather(b.axis(x, axis)?), &[x], &indices);
    scatter(
        x: Value, updates: Item, indices: Rest, axis: i64 = 0, combine: Option<Combine> = None
    ) => {
        let updates = updates.to_array_like(b, b.scalar_type(x))?;
        on_all(b, Op::Scatter { axis: b.axis(x, axis)?, combine }, &[x, updates], &indices)
    };
    reduce(x: Value, combine: Combine, axes: Axes = None) => reduce(b, combine, x, axes, true);
    scan(x: Value, combine: Combine, axis: i64 = -1) =>
        b.node(Op::Scan { combine, axis: b.axis(x, axis)? }, &[x]);
    contract(left: Item, right: Item, labels: String) => {
        let operands = alike(b, &[left, right])?;
        b.node(Op::Contraction(contraction(&labels)?), &operands)
    };
    convolve(
        x: Value, weights: Item,
        strides: Vec<usize> = vec![1], dilations: Vec<usize> = vec![1], groups: usize = 1
    ) => {
        let weights = weights.to_array_like(b, b.scalar_type(x))?;
        let (strides, dilations) = (spatial(b, x, strides), spatial(b, x, dilations));
        b.node(Op::Convolution(Convolution { strides, dilations, groups }), &[x, weights])
    };
    relayout(x: Value, order: Vec<usize>, interleave: Option<(usize, usize)> = None) => {
        let interleave =
            interleave.map(|(dimension, factor)| InterleaveLayout { dimension, factor });
        b.node(Op::Relayout(Layout { order, interleave }), &[x])
    };

    // Constants and shapes.
    load(path: String, name: Option<String> = None) =>
        file.weights.load(path, name).map(Item::Constant);
    base64(text: String) => decode(&text);
    full(shape: Vec<Dim>, value: Value) => b.broadcast(value, &shape);
    zeros(shape: Vec<Dim>, of: ScalarType = ScalarType::F32) => b.filled(of, &shape, 0);
    ones(shape: Vec<Dim>, of: ScalarType = ScalarType::F32) => b.filled(of, &shape, 1);
    named(size: Dim) => Ok::<_, Fault>(size.to_one_symbol());
    shape(x: Value) => Item::list(b.shape(x).into_iter().map(Item::from).collect());
    squeeze(x: Value, axes: Vec<i64>) => b.squeeze(x, &positions(b, x, Some(axes))?);
    unsqueeze(x: Value, axes: Vec<i64>) => b.unsqueeze(x, &new_positions(b, x, &axes)?);
    swap_axes(x: Value, first: i64, second: i64) =>
        b.swap_axes(x, b.axis(x, first)?, b.axis(x, second)?);
    stack(parts: Rest, axis: i64 = 0) => {
        let parts = parts.alike(b)?;
        b.stack(&parts, new_positions(b, parts[0], &[axis])?[0])
    };
    tile(x: Value, repeats: Vec<Dim>) => b.tile(x, &repeats);
    take_along(x: Value, indices: Value, axis: i64 = -1) =>
        b.take_along(x, b.axis(x, axis)?, indices);

    // Reductions.
    sum(x: Value, axes: Axes = None, keepdims: bool = false) =>
        reduce(b, Combine::Sum, x, axes, keepdims);
    product(x: Value, axes: Axes = None, keepdims: bool = false) =>
        reduce(b, Combine::Product, x, axes, keepdims);
    reduce_min(x: Value, axes: Axes = None, keepdims: bool = false) =>
        reduce(b, Combine::Min, x, axes, keepdims);
    reduce_max(x: Value, axes: Axes = None, keepdims: bool = false) =>
        reduce(b, Combine::Max, x, axes, keepdims);
    mean(x: Value, axes: Axes = None, keepdims: bool = false) =>
        reducing(b, x, axes, keepdims, Builder::mean);
    log_sum_exp(x: Value, axes: Axes = None, keepdims: bool = false) =>
        reducing(b, x, axes, keepdims, Builder::log_sum_exp);
    argmin(x: Value, axis: i64 = -1) => arg_extreme(b, Combine::Min, x, axis);
    argmax(x: Value, axis: i64 = -1) => arg_extreme(b, Combine::Max, x, axis);
    argsort(x: Value, axis: i64 = -1, descending: bool = false) =>
        b.arg_sort(x, b.axis(x, axis)?, descending);
    top_k(x: Value, k: Dim, axis: i64 = -1, largest: bool = true) =>
        Item::list(b.top_k(x, b.axis(x, axis)?, &k, largest)?.map(Item::from).into());
    nonzero(x: Value) => b.nonzero(x);

    // Images.
    conv(
        x: Value, weights: Item, strides: Vec<usize> = vec![1], padding: Padding = no_padding(),
        dilations: Vec<usize> = vec![1], groups: usize = 1
    ) => {
        let weights = weights.to_array_like(b, b.scalar_type(x))?;
        b.conv(x, weights, &sliding(b, x, strides, padding, dilations), groups)
    };
    conv_transpose(
        x: Value, weights: Item, strides: Vec<usize> = vec![1], padding: Padding = no_padding(),
        dilations: Vec<usize> = vec![1], groups: usize = 1
    ) => {
        let weights = weights.to_array_like(b, b.scalar_type(x))?;
        b.conv_transpose(x, weights, &sliding(b, x, strides, padding, dilations), groups)
    };
    max_pool(
        x: Value, kernel: Vec<usize>, strides: Vec<usize> = kernel.clone(),
        padding: Padding = no_padding()
    ) => b.pool(Combine::Max, x, &pooling(b, x, kernel, strides, padding));
    average_pool(
        x: Value, kernel: Vec<usize>, strides: Vec<usize> = kernel.clone(),
        padding: Padding = no_padding(), count_padding: bool = false
    ) => b.average_pool(x, &pooling(b, x, kernel, strides, padding), count_padding);

    // Arithmetic.
    matmul(left: Item, right: Item) => operators::binary(b, Operator::MatMul, left, right);
    reciprocal(x: Value) => b.reciprocal(x);
    sign(x: Value) => b.sign(x);
    clamp(x: Item, least: Item, most: Item) => {
        let raised = operators::map(b, MapFn::Max, &[x, least])?;
        operators::map(b, MapFn::Min, &[raised, most])
    };
    modulo(x: Item, divisor: Item) => {
        let operands = alike(b, &[x, divisor])?;
        b.modulo(operands[0], operands[1])
    };

    // Neural networks.
    relu(x: Value) => b.relu(x);
    leaky_relu(x: Value, slope: f64 = 0.01) => b.leaky_relu(x, slope);
    elu(x: Value, alpha: f64 = 1.0) => b.elu(x, alpha);
    gelu(x: Value) => b.gelu(x);
    gelu_tanh(x: Value) => b.gelu_tanh(x);
    silu(x: Value) => b.silu(x);
    softplus(x: Value) => b.softplus(x);
    mish(x: Value) => b.mish(x);
    hard_swish(x: Value) => b.hard_swish(x);
    log_softmax(x: Value, axis: i64 = -1) => b.log_softmax(x, b.axis(x, axis)?);
    softmax(x: Value, axis: i64 = -1) => b.softmax(x, b.axis(x, axis)?);
    layer_norm(x: Value, axes: Vec<i64> = vec![-1], epsilon: f64 = 1e-5) =>
        b.layer_norm(x, &positions(b, x, Some(axes))?, epsilon);
    rms_norm(x: Value, axes: Vec<i64> = vec![-1], epsilon: f64 = 1e-5) =>
        b.rms_norm(x, &positions(b, x, Some(axes))?, epsilon);
}

/// Some axes, or by default all.
type Axes = Option<Vec<i64>>;

pub fn is_built_in(name: &str) -> bool {
    name == "call"
        || row(name).is_some()
        || MapFn::from_name(name).is_some()
        || ScalarType::from_name(name).is_some()
}

fn row(name: &str) -> Option<Row> {
    TABLE.iter().find(|(own, _)| *own == name).map(|(_, row)| *row)
}

impl<'a> Lowering<'a, '_> {
    pub(super) fn built_in(
        &mut self,
        arguments: &mut Arguments<'a>,
        context: Context,
    ) -> Result<Item> {
        let name = arguments.function;
        if let Some(row) = row(&name.text) {
            row(self, arguments)
        } else if let Some(function) = MapFn::from_name(&name.text) {
            let parameters = [&["x"][..], &["a", "b"], &["condition", "yes", "no"]];
            let operands = self.operands(arguments, parameters[function.arity() - 1], context)?;
            operators::map(&mut self.b, function, &operands)
        } else if let Some(ty) = ScalarType::from_name(&name.text) {
            let operands = self.operands(arguments, &["x"], Context::Array)?;
            convert(&mut self.b, &operands[0], ty)
        } else if name.text == "call" {
            self.call_routine(arguments)
        } else {
            let message = format!("no function {name} is built in or defined above");
            Err(Fault::new(message).at(name.span))
        }
    }

    pub(super) fn operands(
        &mut self,
        arguments: &mut Arguments<'a>,
        parameters: &[&str],
        context: Context,
    ) -> Result<Vec<Item>> {
        let given: Vec<_> = parameters.iter().map(|name| arguments.take(name)).collect();
        arguments.finish(parameters)?;
        let mut operands = Vec::new();
        for (name, expression) in parameters.iter().zip(given) {
            operands
                .push(self.evaluate(expression.ok_or_else(|| arguments.missing(name))?, context)?);
        }
        self.locate(arguments.function.span);
        Ok(operands)
    }
}

/// `f32(x)`: a cast of an array, or a type for what has none.
fn convert(b: &mut Builder, item: &Item, ty: ScalarType) -> Result<Item> {
    let exact = item.as_dim().map(Item::from);
    let array = exact.as_ref().unwrap_or(item).to_array_like(b, ty)?;
    Ok(b.cast(array, ty)?.into())
}

fn decode(text: &str) -> Result<Item> {
    let bytes = BASE64_STANDARD.decode(text);
    Ok(Item::Bytes(bytes.map_err(|why| Fault::new(format!("bad base64: {why}")))?.into()))
}

fn transpose(b: &mut Builder, x: Value, order: Axes) -> Result<Value> {
    let order = match order {
        None => (0..b.rank(x)).rev().collect(),
        order => positions(b, x, order)?,
    };
    Ok(b.node(Op::Transpose(order), &[x])?)
}

fn pad(b: &mut Builder, x: Value, amounts: Vec<(Dim, Dim)>, fill: Option<Item>) -> Result<Value> {
    let fill = match fill {
        Some(fill) => fill.to_array_like(b, b.scalar_type(x))?,
        None => b.scalar_like(x, 0)?,
    };
    Ok(b.node(Op::Pad(amounts), &[x, fill])?)
}

fn on_all(b: &mut Builder, op: Op, first: &[Value], rest: &Rest) -> Result<Value> {
    let operands = [first, &rest.arrays(b)?].concat();
    Ok(b.node(op, &operands)?)
}

fn positions(b: &Builder, x: Value, axes: Axes) -> Result<Vec<usize>> {
    match axes {
        Some(axes) => axes.into_iter().map(|axis| Ok(b.axis(x, axis)?)).collect(),
        None => Ok((0..b.rank(x)).collect()),
    }
}

/// One number for each axis after the batch and the channels. A single one stands for all.
fn spatial<T: Clone>(b: &Builder, x: Value, numbers: Vec<T>) -> Vec<T> {
    match &numbers[..] {
        [all] => vec![all.clone(); b.rank(x).saturating_sub(2)],
        _ => numbers,
    }
}

fn no_padding() -> Padding {
    Padding::Explicit(vec![(Dim::ZERO, Dim::ZERO)])
}

fn sliding(
    b: &Builder,
    x: Value,
    strides: Vec<usize>,
    padding: Padding,
    dilations: Vec<usize>,
) -> Sliding {
    let padding = match padding {
        Padding::Explicit(amounts) => Padding::Explicit(spatial(b, x, amounts)),
        same => same,
    };
    Sliding { strides: spatial(b, x, strides), dilations: spatial(b, x, dilations), padding }
}

fn pooling(
    b: &Builder,
    x: Value,
    kernel: Vec<usize>,
    strides: Vec<usize>,
    padding: Padding,
) -> Pooling {
    let kernel = spatial(b, x, kernel).into_iter().map(Dim::from).collect();
    Pooling {
        kernel,
        sliding: sliding(b, x, strides, padding, vec![1]),
        ceil_mode: false,
        short_image: ShortImage::Refused,
    }
}

/// The positions of axes that are to be added to `x`.
fn new_positions(b: &Builder, x: Value, axes: &[i64]) -> Result<Vec<usize>> {
    let rank = (b.rank(x) + axes.len()) as i64;
    let exist = axes.iter().all(|axis| (-rank..rank).contains(axis));
    ensure!(exist, "{} can't take the new axes {}", b.descriptor(x), List(axes));
    Ok(axes.iter().map(|axis| axis.rem_euclid(rank) as usize).collect())
}

fn arg_extreme(b: &mut Builder, extreme: Combine, x: Value, axis: i64) -> Result<Value> {
    reducing(b, x, Some(vec![axis]), false, |b, x, axes| b.arg_extreme(extreme, x, axes[0], false))
}

fn reduce(b: &mut Builder, combine: Combine, x: Value, axes: Axes, keep: bool) -> Result<Value> {
    reducing(b, x, axes, keep, |b, x, axes| b.reduce(combine, x, axes))
}

/// Applies a `function` that leaves its axes with size 1, and removes them unless they are to stay.
fn reducing(
    b: &mut Builder,
    x: Value,
    axes: Axes,
    keep: bool,
    function: impl FnOnce(&mut Builder, Value, &[usize]) -> graphc_ir::Result<Value>,
) -> Result<Value> {
    let axes = positions(b, x, axes)?;
    let reduced = function(b, x, &axes)?;
    Ok(if keep { reduced } else { b.squeeze(reduced, &axes)? })
}

/// Reads labels such as `ik,kj->ij`, and numbers them in the order of the alphabet.
fn contraction(text: &str) -> Result<Contraction> {
    let text = text.replace(' ', "");
    let lists = text.split_once("->").and_then(|(operands, output)| {
        let (left, right) = operands.split_once(',')?;
        Some([left, right, output]).filter(|x| x.concat().chars().all(char::is_alphabetic))
    });
    let lists = lists.ok_or_else(|| Fault::new("expected labels such as \"ik,kj->ij\""))?;
    let mut letters: Vec<char> = lists.concat().chars().collect();
    letters.sort_unstable();
    letters.dedup();
    let number = |letter| letters.partition_point(|&other| other < letter);
    let [left, right, output] = lists.map(|list| list.chars().map(number).collect());
    Ok(Contraction { left, right, output })
}

#[cfg(test)]
#[test]
fn the_manual_lists_every_function() {
    let manual = include_str!("../../../../../docs/text-form.md");
    let section = manual.split("\n## ").find(|text| text.starts_with("Built-in")).unwrap();
    let code = section.split('`').skip(1).step_by(2);
    let words: Vec<_> = code.flat_map(|code| code.split([' ', '\n', '('])).collect();
    for name in TABLE.iter().map(|row| row.0).chain(MapFn::PLAIN.iter().map(|x| x.name())) {
        assert!(words.contains(&name), "{name}");
    }
}
