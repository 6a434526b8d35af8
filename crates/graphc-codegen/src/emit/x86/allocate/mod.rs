//! Register allocation.
//!
//! Each virtual register has one live range, and one register or one place in memory throughout it.
//! Those with the most uses for the length of their range choose first. That keeps a tile's
//! accumulators in registers, and spills the constants, which x86 can take as operands from memory.
//! An inner loop with free registers then [lends](loans) them to the spilled values that it reads.

mod loans;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use super::{Class, Function, Item, Memory, Operand, Role, Use, Virtual};

/// How many times as often the body of a loop is assumed to run as the code around it. It only has to
/// be large enough for a use inside a loop to outweigh the few outside it.
const LOOP_WEIGHT: f64 = 16.0;

/// A spilled constant costs a load, which is often part of its instruction. So its uses count for this much.
const CONSTANT_WEIGHT: f64 = 0.25;

/// A spilled accumulator costs a load and a store, and each step then waits for both.
const UPDATE_WEIGHT: f64 = 4.0;

/// The numbers of all general registers but `rsp`, and `rax` and `rdx`, which division overwrites.
const GENERAL: [u8; 13] = [1, 6, 7, 8, 9, 10, 11, 3, 5, 12, 13, 14, 15];

/// Each item has two positions. It reads at the first and writes at the second, so its result may
/// take the register of an operand that is read there for the last time.
#[derive(Clone, Default)]
struct LiveRange {
    start: usize,
    end: usize,
    /// Its uses, each weighted by the loops around it. It is 0 if the register is never used.
    weight: f64,
    /// The registers that it is copied to or from, and would like to share with.
    partners: Vec<Virtual>,
}

/// The number of each virtual register's real one, after rewriting `function` to keep in memory
/// what doesn't fit.
pub(super) fn registers(function: &mut Function) -> Vec<u8> {
    loop {
        let ranges = live_ranges(function);
        let assigned = assign(function, &ranges);
        let is_spilled: Vec<_> = ranges
            .iter()
            .zip(&assigned)
            .map(|(range, register)| range.weight > 0.0 && register.is_none())
            .collect();
        if !is_spilled.contains(&true) {
            return assigned.into_iter().map(Option::unwrap_or_default).collect();
        }
        spill(function, &is_spilled);
    }
}

fn live_ranges(function: &mut Function) -> Vec<LiveRange> {
    let mut loop_ends = vec![0; function.items.len()];
    let mut open = Vec::new();
    for (position, item) in function.items.iter().enumerate() {
        match item {
            Item::LoopStart => open.push(position),
            Item::LoopEnd => loop_ends[open.pop().expect("loops nest")] = 2 * position,
            _ => {}
        }
    }
    let mut ranges = vec![LiveRange::default(); function.virtuals.len()];
    for (position, item) in function.items.iter_mut().enumerate() {
        match *item {
            Item::LoopStart => open.push(position),
            Item::LoopEnd => _ = open.pop(),
            Item::Move(to, from) => {
                ranges[to.index()].partners.push(from);
                ranges[from.index()].partners.push(to);
            }
            _ => {}
        }
        let weight = LOOP_WEIGHT.powi(open.len() as i32);
        item.for_each_virtual(|register, usage| {
            let range = &mut ranges[register.index()];
            if range.weight == 0.0 {
                range.start = 2 * position + 1;
            }
            // What a loop takes from outside must last through all its iterations.
            let entered = open.iter().find(|&&start| 2 * start > range.start);
            let now = 2 * position + usize::from(matches!(usage, Use::Write | Use::Update));
            range.end = range.end.max(entered.map_or(now, |&start| loop_ends[start]));
            range.weight += if usage == Use::Update { UPDATE_WEIGHT * weight } else { weight };
        });
    }
    ranges
}

fn assign(function: &Function, ranges: &[LiveRange]) -> Vec<Option<u8>> {
    let priority = |index: usize| match &ranges[index] {
        _ if function.virtuals[index].role == Role::Reload => f64::INFINITY,
        range if function.virtuals[index].role == Role::Loan => range.weight * f64::MIN_POSITIVE,
        range => {
            let cost = if function.virtuals[index].home.is_some() { CONSTANT_WEIGHT } else { 1.0 };
            cost * range.weight / (range.end - range.start + 1) as f64
        }
    };
    let mut order: Vec<_> = (0..ranges.len()).filter(|&index| ranges[index].weight > 0.0).collect();
    // The bits of positive floats are in the order of their values.
    order.sort_by_cached_key(|&index| Reverse(priority(index).to_bits()));

    let vectors: Vec<u8> = (0..if function.is_avx512 { 32 } else { 16 }).collect();
    let (mut taken, mut assigned) = (Taken::new(function), vec![None; ranges.len()]);
    for &index in &order {
        let (range, class) = (&ranges[index], function.virtuals[index].class);
        let all = match class {
            Class::General => &GENERAL[..],
            Class::Vector => &vectors,
            // `k0` can't be a mask.
            Class::Mask => &vectors[1..8],
        };
        let preferred = range.partners.iter().filter_map(|partner| assigned[partner.index()]);
        assigned[index] = taken.take_first_free(class, range, preferred.chain(all.iter().copied()));
    }
    // One that chose before its partners could not know their registers, and may move there now.
    for index in order {
        let (range, class) = (&ranges[index], function.virtuals[index].class);
        let preferred = range.partners.iter().filter_map(|partner| assigned[partner.index()]);
        let Some(own) = assigned[index] else { continue };
        if !range.partners.is_empty() && preferred.clone().all(|register| register != own) {
            taken.during(class, range).iter_mut().for_each(|here| *here &= !(1 << own));
            assigned[index] = taken.take_first_free(class, range, preferred.chain([own]));
        }
    }
    assigned
}

/// For each class and position, a bit for each register that is taken there.
struct Taken([Vec<u32>; 3]);

impl Taken {
    fn new(function: &Function) -> Self {
        Self([(); 3].map(|()| vec![0; 2 * function.items.len()]))
    }

    fn during(&mut self, class: Class, range: &LiveRange) -> &mut [u32] {
        &mut self.0[class as usize][range.start..=range.end]
    }

    fn take_first_free(
        &mut self,
        class: Class,
        range: &LiveRange,
        mut candidates: impl Iterator<Item = u8>,
    ) -> Option<u8> {
        let taken = self.during(class, range);
        let anywhere = taken.iter().fold(0, |anywhere, here| anywhere | here);
        let register = candidates.find(|register| anywhere >> register & 1 == 0)?;
        taken.iter_mut().for_each(|here| *here |= 1 << register);
        Some(register)
    }
}

fn spill(function: &mut Function, is_spilled: &[bool]) {
    let mut place = |index: usize| {
        let info = function.virtuals[index];
        let bytes = if info.class == Class::Vector { function.vector_bytes() } else { 8 };
        info.home.unwrap_or_else(|| Memory::Frame(function.reserve(bytes)))
    };
    let places: Vec<_> =
        (0..is_spilled.len()).map(|index| is_spilled[index].then(|| place(index))).collect();
    let place_of = |register: Virtual| places.get(register.index()).copied().flatten();
    loans::add(function, place_of);
    for mut item in std::mem::take(&mut function.items) {
        if let Item::Move(to, from) = item {
            match (place_of(to), place_of(from)) {
                (None, Some(place)) => item = function.load(to, place),
                (Some(place), _) => item = function.store(place, from),
                (None, None) => {}
            }
        }
        if let Item::Instruction(instruction) = &mut item {
            if let Some(&Operand::Virtual(to, Use::Write, _)) = instruction.operands.first()
                && place_of(to).is_some()
                && function.virtuals[to.index()].home.is_some()
            {
                continue;
            }
            for operand in &mut instruction.operands {
                if let Operand::Virtual(register, Use::ReadOrLoad, _) = *operand
                    && let Some(place) = place_of(register)
                {
                    *operand = Operand::Memory(place);
                }
            }
        }
        push_with_reloads(function, item, place_of);
    }
}

/// Appends `item`, with a new register for each spilled one, loaded before it and stored after it.
fn push_with_reloads(
    function: &mut Function,
    mut item: Item,
    place_of: impl Fn(Virtual) -> Option<Memory>,
) {
    let (mut reloads, mut stores) = (Vec::<(Virtual, Virtual)>::new(), Vec::new());
    item.for_each_virtual(|register, usage| {
        let Some(place) = place_of(*register) else { return };
        let known =
            reloads.iter().find(|(spilled, _)| spilled == register).map(|&(_, reload)| reload);
        let reload = known.unwrap_or_else(|| {
            let reload = function.virtual_register(function.virtuals[register.index()].class);
            function.virtuals[reload.index()].role = Role::Reload;
            reloads.push((*register, reload));
            reload
        });
        if usage != Use::Write {
            function.items.push(function.load(reload, place));
        }
        if matches!(usage, Use::Write | Use::Update) {
            stores.push(function.store(place, reload));
        }
        *register = reload;
    });
    function.items.push(item);
    function.items.extend(stores);
}
