//! Lends an innermost loop's free registers to the spilled values that it only reads.
//!
//! A constant lives through the whole kernel, so the kernel's largest tile spills it for all other loops
//! too. Those would load it at each use, and some CPUs load only one vector in a cycle.

use super::super::{Function, Item, Label, Memory, Role, Use, Virtual, VirtualInfo};

/// Gives each such value a copy for the loop. One that gets no register is spilled to the same place.
pub(super) fn add(function: &mut Function, place_of: impl Fn(Virtual) -> Option<Memory>) {
    let mut innermost = None;
    for item in std::mem::take(&mut function.items) {
        match item {
            Item::LoopStart => innermost = Some(function.items.len()),
            Item::LoopEnd if let Some(start) = innermost.take() => {
                let mut body = function.items.split_off(start);
                for value in spilled_inputs(&mut body, &place_of) {
                    let is_loan = function.virtuals[value.index()].role == Role::Loan;
                    if let Some(home) = place_of(value).filter(|_| !is_loan) {
                        lend(function, &mut body, value, home);
                    }
                }
                function.items.append(&mut body);
            }
            _ => {}
        }
        function.items.push(item);
    }
}

/// The spilled values that every turn of the loop reads, and that none writes.
fn spilled_inputs(body: &mut [Item], place_of: impl Fn(Virtual) -> Option<Memory>) -> Vec<Virtual> {
    let (mut read, mut written, mut branch_end) = (Vec::new(), Vec::new(), None);
    for item in body {
        match *item {
            Item::Jump(_, label) if label != Label::EXIT => _ = branch_end.get_or_insert(label),
            Item::Label(label) => _ = branch_end.take_if(|end| *end == label),
            _ => {}
        }
        item.for_each_virtual(|&mut value, usage| match usage {
            _ if place_of(value).is_none() => {}
            Use::Write | Use::Update => written.push(value),
            _ if branch_end.is_some() || read.contains(&value) => {}
            Use::Read | Use::ReadOrLoad => read.push(value),
        });
    }
    read.retain(|value| !written.contains(value));
    read
}

fn lend(function: &mut Function, body: &mut [Item], value: Virtual, home: Memory) {
    let class = function.virtuals[value.index()].class;
    let copy = function.virtual_register(class);
    function.virtuals[copy.index()] = VirtualInfo { class, home: Some(home), role: Role::Loan };
    function.items.push(function.load(copy, home));
    for item in body {
        item.for_each_virtual(|used, _| {
            if *used == value {
                *used = copy;
            }
        });
    }
}
