//! Writes a plain node as an operator or a call.

use graphc_ir::{Contraction, Convolution, MapFn, Op, Routine, Value};
use graphc_tensor::dim::{List, Name};
use serde_json::{Map, Value as Json};

use super::constant::Data;
use super::{Frame, commas};

pub fn expression(op: &Op, frame: &Frame, operands: &[Value]) -> String {
    let mut arguments: Vec<_> = operands.iter().map(|&value| frame.operand(value)).collect();
    match op {
        Op::Map(function) => {
            drop_known_types(*function, frame, operands, &mut arguments);
            if let Some(operator) = infix(*function) {
                return arguments.join(operator);
            }
        }
        Op::Call(routine) => return call(routine, arguments),
        Op::Pad(_) => {
            return format!("pad({}, {}, {})", arguments[0], commas(attributes(op)), arguments[1]);
        }
        _ => {}
    }
    arguments.extend(attributes(op));
    format!("{}({})", op.name(), commas(arguments))
}

/// Writes `0.5` for `f32(0.5)` where another operand gives the type.
fn drop_known_types(function: MapFn, frame: &Frame, operands: &[Value], written: &mut [String]) {
    let alike = usize::from(function == MapFn::Select)..operands.len();
    if operands[alike.clone()].iter().any(|value| frame.names.contains_key(value)) {
        for position in alike.filter(|&position| !frame.names.contains_key(&operands[position])) {
            if let Some(scalar) = frame.graph.constant(operands[position]) {
                written[position] = Data::whole(scalar).to_string();
            }
        }
    }
}

fn infix(function: MapFn) -> Option<&'static str> {
    Some(match function {
        MapFn::Add => " + ",
        MapFn::Sub => " - ",
        MapFn::Mul => " * ",
        MapFn::Div => " / ",
        MapFn::Eq => " == ",
        MapFn::Ne => " != ",
        MapFn::Lt => " < ",
        MapFn::Le => " <= ",
        _ => return None,
    })
}

/// The arguments after the operands. Those that have their default value are left out.
fn attributes(op: &Op) -> Vec<String> {
    let unless_one = |name: &str, value: usize| (value != 1).then(|| format!("{name} = {value}"));
    let unless_ones = |name: &str, values: &[usize]| {
        values.iter().any(|&value| value != 1).then(|| format!("{name} = {values:?}"))
    };
    let (always, optional) = match op {
        Op::Sizes(dims) | Op::Reshape(dims) | Op::Broadcast(dims) => {
            (List(dims).to_string(), vec![])
        }
        Op::Iota { scalar_type, count } => (format!("{count}, {scalar_type}"), vec![]),
        Op::Map(MapFn::Cast(to) | MapFn::Bitcast(to)) => (to.to_string(), vec![]),
        Op::Transpose(order) => (format!("{order:?}"), vec![]),
        Op::Slice { axis, start, step, count } => (
            format!("axis = {axis}, start = {start}, count = {count}"),
            vec![(*step != 1).then(|| format!("step = {step}"))],
        ),
        Op::Window { axis, size, stride, dilation } => (
            format!("axis = {axis}, size = {size}"),
            vec![unless_one("stride", *stride), unless_one("dilation", *dilation)],
        ),
        Op::Pad(amounts) => {
            let pairs = amounts.iter().map(|(before, after)| format!("[{before}, {after}]"));
            (format!("[{}]", commas(pairs)), vec![])
        }
        Op::Concat(axis) | Op::Gather(axis) => (format!("axis = {axis}"), vec![]),
        Op::Scatter { axis, combine } => {
            (format!("axis = {axis}"), vec![combine.map(|x| format!("combine = {}", x.name()))])
        }
        Op::Reduce { combine, axes } => (format!("{}, axes = {axes:?}", combine.name()), vec![]),
        Op::Scan { combine, axis } => (format!("{}, axis = {axis}", combine.name()), vec![]),
        Op::Contraction(labels) => (einstein(labels), vec![]),
        Op::Convolution(Convolution { strides, dilations, groups }) => (
            format!("strides = {strides:?}"),
            vec![unless_ones("dilations", dilations), unless_one("groups", *groups)],
        ),
        Op::Relayout(layout) => (
            format!("order = {:?}", layout.order),
            vec![
                layout.interleave.map(|x| format!("interleave = [{}, {}]", x.dimension, x.factor)),
            ],
        ),
        Op::Map(_)
        | Op::Input(_)
        | Op::Constant(_)
        | Op::Bind(_)
        | Op::If(_)
        | Op::Loop(_)
        | Op::Call(_) => return Vec::new(),
    };
    [always].into_iter().chain(optional.into_iter().flatten()).collect()
}

/// The labels as letters, in the order of their numbers.
fn einstein(labels: &Contraction) -> String {
    let mut used = [&labels.left[..], &labels.right].concat();
    used.sort_unstable();
    used.dedup();
    let letters: Vec<_> = ('a'..='z').chain('α'..='ω').chain('а'..='я').collect();
    let letter = |label: &usize| letters[used.partition_point(|other| other < label)];
    let [left, right, output] = [&labels.left, &labels.right, &labels.output]
        .map(|list| list.iter().map(letter).collect::<String>());
    format!("\"{left},{right}->{output}\"")
}

/// Writes what serde makes of the routine, so that a new routine needs no code here.
fn call(routine: &Routine, operands: Vec<String>) -> String {
    let form = serde_json::to_value(routine).expect("a routine is plain data");
    let (name, attributes) = match form.as_object().and_then(|tagged| tagged.iter().next()) {
        Some((name, Json::Object(named))) => (name.as_str(), fields(named)),
        Some((name, value)) => (name.as_str(), vec![format!("value = {}", attribute(value))]),
        None => (form.as_str().unwrap_or_default(), Vec::new()),
    };
    format!(
        "call({})",
        commas([Name(name).to_string()].into_iter().chain(operands).chain(attributes))
    )
}

fn fields(named: &Map<String, Json>) -> Vec<String> {
    named.iter().map(|(name, value)| format!("{} = {}", Name(name), attribute(value))).collect()
}

fn attribute(value: &Json) -> String {
    match value {
        Json::Null => "none".into(),
        Json::Array(items) => format!("[{}]", commas(items.iter().map(attribute))),
        Json::Object(named) => format!("record({})", commas(fields(named))),
        plain => plain.to_string(),
    }
}
