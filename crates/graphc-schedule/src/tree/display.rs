//! The dump of a loop tree. Each nest is written once, after the loops, which refer to it by number.

use std::fmt::{self, Display, Formatter};

use super::{Choice, Definition, Loop, Node, Order, Piece, Tile, Tree};
use crate::flat::{FlatNest, Storage};

impl Display for Tree {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (number, buffer) in self.buffers.iter().enumerate() {
            if let Storage::Scratch(offset) = &buffer.storage {
                writeln!(f, "  scratch b{number} at byte {offset}")?;
            }
        }
        let mut printer = Printer { f, nests: Vec::new() };
        printer.block(&self.body, 1)?;
        for (number, nest) in printer.nests.iter().enumerate() {
            writeln!(printer.f, "  nest {number}: {nest}")?;
        }
        Ok(())
    }
}

struct Printer<'a, 'f> {
    f: &'a mut Formatter<'f>,
    nests: Vec<&'a FlatNest>,
}

impl<'a> Printer<'a, '_> {
    fn block(&mut self, nodes: &'a [Node], depth: usize) -> fmt::Result {
        nodes.iter().try_for_each(|node| self.node(node, depth))
    }

    /// Writes a line, and `body` under it.
    fn line(&mut self, depth: usize, line: impl Display, body: &'a [Node]) -> fmt::Result {
        writeln!(self.f, "{:1$}{line}", "", 2 * depth)?;
        self.block(body, depth + 1)
    }

    fn node(&mut self, node: &'a Node, depth: usize) -> fmt::Result {
        match node {
            Node::Loop(each) => {
                self.line(depth, header(each), &each.body)?;
                if each.tail.is_empty() { Ok(()) } else { self.line(depth, "tail", &each.tail) }
            }
            Node::Choice(Choice { left, right, yes, no }) => {
                self.line(depth, format!("if {left} < {right}"), yes)?;
                if no.is_empty() { Ok(()) } else { self.line(depth, "else", no) }
            }
            Node::Let(index, Definition::Formula(value)) => {
                self.line(depth, format!("let {index} = {value}"), &[])
            }
            Node::Let(index, Definition::Load(element)) => {
                self.line(depth, format!("let {index} = {element}"), &[])
            }
            Node::Stage(body) => self.line(depth, "stage", body),
            Node::Nest(nest) => {
                let number = self.number(nest);
                self.line(depth, format!("all of nest {number}"), &[])
            }
            Node::Tile(Tile { plan, reduction, is_compensated }) => {
                let number = self.number(&plan.nest);
                let note = if *is_compensated { ", compensated" } else { "" };
                self.line(depth, format!("tile of nest {number}{note}"), reduction)
            }
            Node::Accumulate => self.line(depth, "accumulate", &[]),
            Node::Flush => self.line(depth, "flush", &[]),
        }
    }

    fn number(&mut self, nest: &'a FlatNest) -> usize {
        self.nests.iter().position(|&known| known == nest).unwrap_or_else(|| {
            self.nests.push(nest);
            self.nests.len() - 1
        })
    }
}

fn header(Loop { index, start, end, step, piece, order, overlaps, .. }: &Loop) -> String {
    let manner = match (piece, step) {
        (Piece::Unrolled, 1) => String::new(),
        (Piece::Unrolled, _) => format!(" step {step}, unrolled"),
        (Piece::Vector, _) => format!(" step {step}, vector"),
    };
    let order = match order {
        Order::Serial => "serial ",
        Order::Resumable => "resumable ",
        Order::Free => "",
        Order::Parallel => "parallel ",
    };
    let overlap = if *overlaps { ", overlapping" } else { "" };
    format!("{order}for {index} in {start}..{end}{manner}{overlap}")
}
