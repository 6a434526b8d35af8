//! Branches, loops and states.

use graphc_ir::{Builder, Result, Value, ensure};
use graphc_tensor::Dim;
use graphc_tensor::ScalarType::I64;

use crate::import::{Node, State};
use crate::registry::{Operator, many, one};

pub(super) const OPERATORS: &[Operator] = &[
    many("cond", "pred", choose),
    one("read_state", "input", |_, n| Ok(n.get::<State>("input")?.get())),
    many("while_loop", "loop_vars", repeat),
    many("write_state", "input data", write_state),
];

fn choose(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let condition = b.reshape(n.get("pred")?, &[])?;
    if let Some(known) = b.known_sizes(condition) {
        return n.inline(b, usize::from(known[0] == 0), &[], None);
    }
    let [yes, no] = [0, 1].map(|which| b.body(|b| n.inline(b, which, &[], None)));
    b.branch(condition, yes?, no?)
}

/// MIL tests before each iteration and the graph after it, so the first test comes before the loop.
fn repeat(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let goes_on = |b: &mut Builder, carried: &[Value], iteration: Dim| {
        let results = n.inline(b, 0, carried, Some(&iteration))?;
        ensure!(results.len() == 1, "the condition must give one value");
        b.reshape(results[0], &[])
    };
    let initial = n.list("loop_vars")?;
    let (starts, endless, never) =
        (goes_on(b, &initial, Dim::ZERO)?, b.scalar(I64, i64::MAX)?, b.scalar(I64, 0)?);
    let limit = b.select(starts, endless, never)?;
    let (limit, index) = (b.bind(limit, "trips", (0, i64::MAX))?, b.loop_index());
    let body = b.body(|b| -> Result<_> {
        let carried = b.carried_inputs(&initial)?;
        let mut next = n.inline(b, 1, &carried, Some(&Dim::from(&index)))?;
        next.push(goes_on(b, &next, Dim::from(&index) + 1)?);
        Ok(next)
    })?;
    let exit = b.fresh_symbol("trips", (0, i64::MAX));
    b.repeat(body, &initial, (index, limit), Some(exit))
}

fn write_state(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let (state, data) = (n.get::<State>("input")?, n.get("data")?);
    ensure!(b.rank(data) == b.rank(state.get()), "{} is of another rank", b.descriptor(data));
    // A state keeps its shape, though the data's may be symbolic.
    state.set(b.broadcast(data, &b.shape(state.get()))?);
    Ok(Vec::new())
}
