//! Writes the nodes that bind symbols or have bodies.

use std::fmt;

use graphc_ir::{Graph, If, Loop, Value};
use graphc_tensor::Symbol;

use super::{Frame, Printer, commas, where_clause};
use crate::text::lower::{INDEX_BOUNDS, SIZE_BOUNDS};

impl Printer<'_, '_> {
    pub(super) fn bind(&mut self, symbol: &Symbol, size: &str) -> fmt::Result {
        let symbol = self.names.symbol(symbol);
        self.line(format_args!("bind {symbol} = {size}{}", where_clause([(&symbol, SIZE_BOUNDS)])))
    }

    pub(super) fn choice(
        &mut self,
        assignment: &str,
        choice: &If,
        outer: &Frame,
        operands: &[Value],
    ) -> fmt::Result {
        let [yes, no] = &choice.branches;
        let (for_yes, for_no) = operands[1..].split_at(yes.inputs().len());
        self.line(format_args!("{assignment}if {} {{", outer.operand(operands[0])))?;
        self.body(capturing(yes, outer, for_yes), false)?;
        self.line("} else {")?;
        self.body(capturing(no, outer, for_no), false)?;

        let mut joins: Vec<_> = choice.joins.iter().collect();
        joins.sort_by_key(|join| (join.output, join.axis));
        let symbols: Vec<_> = joins.iter().map(|join| self.names.symbol(&join.symbol)).collect();
        // A symbol with only one possible value shows in no type.
        let shown = symbols.iter().filter(|symbol| symbol.bounds().0 < symbol.bounds().1);
        self.line(format_args!("}}{}", where_clause(shown.map(|symbol| (symbol, SIZE_BOUNDS)))))
    }

    pub(super) fn repetition(
        &mut self,
        assignment: &str,
        repeat: &Loop,
        outer: &Frame,
        operands: &[Value],
    ) -> fmt::Result {
        let (initial, captures) = operands.split_at(repeat.carried);
        let mut inner = capturing(&repeat.body, outer, captures);
        let carried = commas(repeat.body.inputs().iter().zip(initial).map(|(input, &first)| {
            let name = self.names.fresh_value();
            let declaration = self.declaration(&name, &repeat.body, input.value);
            inner.names.insert(input.value, vec![name]);
            format!("{declaration} = {}", outer.operand(first))
        }));
        let with = if carried.is_empty() { carried } else { format!(" with ({carried})") };
        let limit = self.names.dim(&repeat.limit);
        let exit = repeat.exit.as_ref().map(|exit| self.names.symbol(exit));
        let index = self.names.declare(&repeat.index);
        self.line(format_args!("{assignment}for {index} in 0..{limit}{with} {{"))?;
        self.body(inner, exit.is_some())?;

        let count = exit.as_ref().map(|exit| format!(" as {exit}")).unwrap_or_default();
        let exit = exit.iter().map(|exit| (exit, SIZE_BOUNDS));
        let bounds = where_clause([(&index, INDEX_BOUNDS)].into_iter().chain(exit));
        self.line(format_args!("}}{count}{bounds}"))
    }

    fn body(&mut self, mut frame: Frame, has_condition: bool) -> fmt::Result {
        self.depth += 1;
        self.names.plan(frame.graph);
        self.statements(&mut frame)?;
        let mut results: Vec<_> = frame.graph.outputs().iter().map(|x| x.value).collect();
        let condition = results.pop_if(|_| has_condition);
        if !results.is_empty() {
            self.line(format_args!("yield {}", frame.operands(results)))?;
        }
        if let Some(condition) = condition {
            self.line(format_args!("while {}", frame.operand(condition)))?;
        }
        self.depth -= 1;
        Ok(())
    }
}

/// A frame for `body`, whose last inputs go by the names of the outer values that they stand for.
fn capturing<'g>(body: &'g Graph, outer: &Frame, captures: &[Value]) -> Frame<'g> {
    let inputs = body.inputs().iter().rev().zip(captures.iter().rev());
    let names = inputs.map(|(input, value)| (input.value, outer.names[value][..1].to_vec()));
    Frame { graph: body, names: names.collect() }
}
