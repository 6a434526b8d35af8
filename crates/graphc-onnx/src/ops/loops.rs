//! Loop and Scan.

use graphc_ir::{Builder, Error, ErrorKind, MapFn, Relation, Result, Value, ensure};
use graphc_tensor::ScalarType::{Bool, I64};
use graphc_tensor::{Dim, MAX_ELEMENTS};

use super::carried::Carried;
use super::scalar;
use crate::Operator;
use crate::import::{Item, Node};
use crate::proto::GraphProto;
use crate::registry::{items, many};

pub(super) const OPERATORS: &[Operator] = &[
    items("Loop", "body", repeat),
    many(
        "Scan",
        "body directions num_scan_inputs scan_input_axes scan_input_directions scan_output_axes \
         scan_output_directions",
        |b, n| if n.opset < 9 { batched_scan(b, n) } else { scan(b, n, &n.inputs()?, &Dim::ZERO) },
    ),
];

/// The most iterations of a loop that is unrolled.
const MAX_UNROLLED: i64 = 10_000;

struct Loop<'a> {
    n: &'a Node<'a>,
    body: &'a GraphProto,
    /// The most iterations, an `i64` scalar.
    limit: Value,
    /// Whether the first iteration runs. A loop with only a count ignores its body's condition.
    condition: Option<Value>,
}

/// A loop whose values keep their shapes, or are only appended to, is one node. Any other is
/// unrolled, if its length is known.
fn repeat(b: &mut Builder, n: &Node) -> Result<Vec<Item>> {
    let limit = match n.optional(0)? {
        Some(limit) => scalar(b, limit)?,
        None => b.scalar(I64, i64::MAX)?,
    };
    let condition = match (n.optional(0)?, n.optional(1)?) {
        (_, Some(condition)) => Some(scalar(b, condition)?),
        (Some(_), None) => None,
        // ONNX's text has such a loop run for ever, and ONNX Runtime lets its body stop it.
        (None, None) => Some(b.scalar(Bool, true)?),
    };
    let repeat = Loop { n, body: n.required("body", Node::graph)?, limit, condition };
    let initial = n.items_from(2);
    match repeat.rolled(b, &initial) {
        Err(why) if why.kind != ErrorKind::Limit && !n.is_guarded() => {
            repeat.unrolled(b, initial, &why)
        }
        outcome => outcome,
    }
}

impl Loop<'_> {
    fn rolled(&self, b: &mut Builder, initial: &[Item]) -> Result<Vec<Item>> {
        let carried =
            initial.iter().enumerate().map(|(at, first)| Carried::of(self.body, at, first));
        let carried = carried.collect::<Result<Vec<_>>>()?;
        // The loop's node has its states first, and then all that it stacks.
        let mut order: Vec<_> = (0..self.body.output.len().saturating_sub(1)).collect();
        order.sort_by_key(|&at| carried.get(at).and_then(Carried::state).is_none());
        let states: Vec<_> = carried.iter().filter_map(Carried::state).collect();

        let limit = self.most_trips(b)?;
        let most = limit.bounds().1.max(2);
        let (index, mut may_exit) = (b.fresh_symbol("step", (0, most - 1)), false);
        let body = b.body(|b| {
            let arguments = carried.iter().map(|each| each.argument(b)).collect::<Result<_>>()?;
            let (go_on, results) = self.iterate(b, &Dim::from(&index), arguments)?;
            may_exit = b.known_sizes(go_on).is_none_or(|known| known[0] == 0);
            let yielded = |&at: &usize| match carried.get(at) {
                Some(each) => each.yielded(b, &results[at]),
                None => results[at].tensor(),
            };
            order.iter().map(yielded).chain(may_exit.then_some(Ok(go_on))).collect()
        })?;
        let most = if order.len() > states.len() { most.min(MAX_ELEMENTS) } else { most };
        let exit = may_exit.then(|| b.fresh_symbol("trips", (0, most)));

        let mut results = vec![Item::Absent; order.len()];
        for (at, value) in order.into_iter().zip(b.repeat(body, &states, (index, limit), exit)?) {
            results[at] =
                carried.get(at).map_or(Ok(value.into()), |each| each.finished(b, value))?;
        }
        Ok(results)
    }

    fn most_trips(&self, b: &mut Builder) -> Result<Dim> {
        let mut limit = b.map_with(MapFn::Max, self.limit, 0)?;
        if let Some(condition) = self.condition {
            let never = b.scalar(I64, 0)?;
            limit = b.select(condition, limit, never)?;
        }
        b.bind(limit, "trips", (0, i64::MAX))
    }

    /// `why` is the reason that the loop can't stay one.
    fn unrolled(&self, b: &mut Builder, mut carried: Vec<Item>, why: &Error) -> Result<Vec<Item>> {
        let known = |b: &Builder, x: Value| match b.known_sizes(x).and_then(|x| x[0].as_constant())
        {
            Some(number) => Ok(number),
            None => Err(self.n.ask_for(b, x, &format!("the number of iterations ({why})"))),
        };
        let (limit, mut go_on) = (known(b, self.limit)?, self.condition);
        let mut stacks = vec![Vec::new(); self.body.output.len().saturating_sub(1 + carried.len())];
        for index in 0..limit {
            if go_on.map(|go_on| known(b, go_on)).transpose()? == Some(0) {
                break;
            }
            if index == MAX_UNROLLED {
                let message =
                    format!("the loop must be unrolled ({why}), past the limit of {index}");
                return Err(Error::limit(message));
            }
            let count = carried.len();
            let (condition, mut results) = self.iterate(b, &index.into(), rounded(b, carried))?;
            let stacked = Item::tensors(&results.split_off(count))?;
            stacks.iter_mut().zip(stacked).for_each(|(stack, value)| stack.push(value));
            (go_on, carried) = (Some(condition), rounded(b, results));
        }
        for stack in stacks {
            ensure!(!stack.is_empty(), "the loop never runs, so a result has no shape ({why})");
            carried.push(b.stack(&stack, 0)?.into());
        }
        Ok(carried)
    }

    /// Adds one iteration, and returns whether to go on, and the body's other results.
    fn iterate(
        &self,
        b: &mut Builder,
        index: &Dim,
        carried: Vec<Item>,
    ) -> Result<(Value, Vec<Item>)> {
        let (count, yes) = (carried.len(), b.scalar(Bool, true)?);
        let mut arguments = Vec::new();
        for (value, input) in [b.size(I64, index)?, yes].into_iter().zip(&self.body.input) {
            let declared = input.tensor_type().and_then(|declared| declared.shape.as_ref());
            let is_vector = declared.is_some_and(|shape| shape.dim.len() == 1);
            arguments.push(if is_vector { b.unsqueeze(value, &[0])? } else { value }.into());
        }
        arguments.extend(carried);
        let mut results = self.n.inline(b, self.body, &arguments, Some(index))?;
        ensure!(results.len() > count, "the body must give a condition and {count} values");
        let go_on = results.remove(0).tensor()?;
        Ok((if self.condition.is_some() { scalar(b, go_on)? } else { yes }, results))
    }
}

/// At opset 8 every operand has a batch axis in front.
fn batched_scan(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let batched = [vec![n.input(1)?], Item::tensors(&n.items_from(2))?].concat();
    b.for_each_step(&b.extent(batched[0], 0)?, &[], |b, index, _| {
        let operands = batched.iter().map(|&x| b.pick(x, 0, index)).collect::<Result<Vec<_>>>()?;
        scan(b, n, &operands, index)
    })
}

/// `batch` is the position of the operands along the batch axis, if they had one.
fn scan(b: &mut Builder, n: &Node, operands: &[Value], batch: &Dim) -> Result<Vec<Value>> {
    let (body, count) =
        (n.required("body", Node::graph)?, n.required("num_scan_inputs", Node::count)?);
    ensure!(count <= operands.len(), "the node doesn't have {count} inputs to scan");
    let (initial, scanned) = operands.split_at(operands.len() - count);
    let directions = if n.opset < 9 { "directions" } else { "scan_input_directions" };
    let mut scanned = scanned.to_vec();
    let input_layouts = layouts(b, n, ["scan_input_axes", directions], &scanned)?;
    let length = b.extent(scanned[0], input_layouts[0].0)?;
    for (x, (axis, reverse)) in scanned.iter_mut().zip(input_layouts) {
        b.require(b.extent(*x, axis)?, Relation::Equal, length.clone(), "the scanned axes differ")?;
        let by_time = b.move_axis(*x, axis, 0)?;
        *x = if reverse { b.reverse(by_time, 0)? } else { by_time };
    }
    let mut results = b.for_each_step(&length, initial, |b, index, carried| {
        let slices = scanned.iter().map(|&x| b.pick(x, 0, index)).collect::<Result<Vec<_>>>()?;
        let arguments: Vec<_> = carried.iter().copied().chain(slices).map(Item::from).collect();
        Item::tensors(&n.inline(b, body, &arguments, Some(&(batch * &length + index)))?)
    })?;
    ensure!(results.len() >= initial.len(), "the body must give {} states", initial.len());
    let stacks = &mut results[initial.len()..];
    let layouts = layouts(b, n, ["scan_output_axes", "scan_output_directions"], stacks)?;
    for (stack, (axis, reverse)) in stacks.iter_mut().zip(layouts) {
        let ordered = if reverse { b.reverse(*stack, 0)? } else { *stack };
        *stack = b.move_axis(ordered, 0, axis)?;
    }
    Ok(results)
}

/// The axis of each value that time runs along, and whether it runs backwards, from two attributes.
fn layouts(
    b: &Builder,
    n: &Node,
    names: [&str; 2],
    values: &[Value],
) -> Result<Vec<(usize, bool)>> {
    let [axes, directions] = names.map(|name| {
        let listed = n.ints(name)?.unwrap_or(vec![0; values.len()]);
        ensure!(listed.len() == values.len(), "`{name}` must have {} entries", values.len());
        Ok::<_, Error>(listed)
    });
    let all = values.iter().zip(axes?).zip(directions?);
    all.map(|((&x, axis), direction)| Ok((b.axis(x, axis)?, direction != 0))).collect()
}

/// Carried values with their 16-bit floats rounded, as in a loop that is not unrolled.
fn rounded(b: &Builder, carried: Vec<Item>) -> Vec<Item> {
    let round = |item: Item| item.tensor().map_or(item, |value| b.rounded(value).into());
    carried.into_iter().map(round).collect()
}
