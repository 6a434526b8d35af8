//! If.

use graphc_ir::{Body, Builder, ErrorKind, Result};

use super::scalar;
use crate::Operator;
use crate::import::{Item, Node};
use crate::registry::items;

pub(super) const OPERATORS: &[Operator] = &[items("If", "else_branch then_branch", choose)];

fn choose(b: &mut Builder, n: &Node) -> Result<Vec<Item>> {
    let condition = scalar(b, n.input(0)?)?;
    let graphs = [n.required("then_branch", Node::graph)?, n.required("else_branch", Node::graph)?];
    if let Some(known) = b.known_sizes(condition) {
        return n.inline(b, graphs[usize::from(known[0] == 0)], &[], None);
    }
    let bodies = graphs.map(|graph| b.body(|b| Item::tensors(&n.inline(b, graph, &[], None)?)));
    let decide =
        |b: &Builder, why: &str| n.ask_for(b, condition, &format!("the condition ({why})"));
    // A branch that doesn't fit the shapes may be one that is never taken with them.
    let [yes, no] = match bodies {
        [Ok(yes), Ok(no)] => [yes, no],
        [Err(error), _] | [_, Err(error)] if error.kind == ErrorKind::Unsupported => {
            return Err(decide(b, &error.to_string()));
        }
        [Ok(yes), Err(error)] if error.kind == ErrorKind::Invalid => {
            let no = b.failing_branch(&yes, &error)?;
            [yes, no]
        }
        [Err(error), Ok(no)] if error.kind == ErrorKind::Invalid => {
            [b.failing_branch(&no, &error)?, no]
        }
        [Err(error), _] | [_, Err(error)] => return Err(error),
    };
    let ranks = |body: &Body| body.results().iter().map(|x| x.rank()).collect::<Vec<_>>();
    if ranks(&yes) != ranks(&no) {
        return Err(decide(b, "its branches differ in rank"));
    }
    Ok(b.branch(condition, yes, no)?.into_iter().map(Item::from).collect())
}
