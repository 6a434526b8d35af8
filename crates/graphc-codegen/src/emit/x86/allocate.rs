//! Register allocation.
//!
//! Each virtual register is live over one range of the instructions, and has one register or one
//! place in memory throughout. Those that are used most densely choose first, which keeps a tile's
//! accumulators in registers and leaves in memory the constants, which x86 can use from there.

use std::cmp::Reverse;

use super::{Class, Function, Item, Memory, Operand, Use, Virtual};

/// How many times as often the body of a loop is assumed to run as the code around it.
const LOOP_WEIGHT: f64 = 16.0;

/// The numbers of all general registers but `rax`, `rdx` and `rsp`.
const GENERAL: [u8; 13] = [1, 6, 7, 8, 9, 10, 11, 3, 5, 12, 13, 14, 15];

/// Positions count two for each item: it reads at the first, and writes at the second.
#[derive(Clone, Default)]
struct Life {
    start: usize,
    end: usize,
    weight: f64,
    /// The registers that it is copied to or from, and would like to share with.
    partners: Vec<Virtual>,
}

/// The number of each virtual register's real one, after rewriting `function` to keep in memory
/// what doesn't fit.
pub(super) fn registers(function: &mut Function) -> Vec<u8> {
    loop {
        let lives = lives(function);
        let assigned = assign(function, &lives);
        let is_spilled: Vec<_> = lives
            .iter()
            .zip(&assigned)
            .map(|(life, register)| life.weight > 0.0 && register.is_none())
            .collect();
        if !is_spilled.contains(&true) {
            return assigned.into_iter().map(Option::unwrap_or_default).collect();
        }
        spill(function, &is_spilled);
    }
}

fn lives(function: &mut Function) -> Vec<Life> {
    let mut loop_ends = vec![0; function.items.len()];
    let mut open = Vec::new();
    for (position, item) in function.items.iter().enumerate() {
        match item {
            Item::LoopStart => open.push(position),
            Item::LoopEnd => loop_ends[open.pop().expect("loops nest")] = 2 * position,
            _ => {}
        }
    }
    let mut lives = vec![Life::default(); function.virtuals.len()];
    for (position, item) in function.items.iter_mut().enumerate() {
        match *item {
            Item::LoopStart => open.push(position),
            Item::LoopEnd => _ = open.pop(),
            Item::Move(to, from) => {
                lives[to.index()].partners.push(from);
                lives[from.index()].partners.push(to);
            }
            _ => {}
        }
        let weight = LOOP_WEIGHT.powi(open.len() as i32);
        item.for_each_virtual(|register, usage| {
            let life = &mut lives[register.index()];
            if life.weight == 0.0 {
                life.start = 2 * position + 1;
            }
            // What a loop takes from outside must last through all its iterations.
            let entered = open.iter().find(|&&start| 2 * start > life.start);
            let now = 2 * position + usize::from(matches!(usage, Use::Write | Use::Update));
            life.end = life.end.max(entered.map_or(now, |&start| loop_ends[start]));
            life.weight += weight;
        });
    }
    lives
}

fn assign(function: &Function, lives: &[Life]) -> Vec<Option<u8>> {
    let priority = |index: usize| match &lives[index] {
        _ if function.virtuals[index].is_reload => f64::INFINITY,
        life => life.weight / (life.end - life.start + 1) as f64,
    };
    let mut order: Vec<_> = (0..lives.len()).filter(|&index| lives[index].weight > 0.0).collect();
    // The bits of positive floats are in the order of their values.
    order.sort_by_cached_key(|&index| Reverse(priority(index).to_bits()));

    let vectors: Vec<u8> = (0..if function.is_avx512 { 32 } else { 16 }).collect();
    // For each class and position, a bit for each register that is taken there.
    let mut taken = vec![vec![0u32; 2 * function.items.len()]; 3];
    let mut assigned = vec![None; lives.len()];
    for index in order {
        let (life, class) = (&lives[index], function.virtuals[index].class);
        let all = match class {
            Class::General => &GENERAL[..],
            Class::Vector => &vectors,
            Class::Mask => &vectors[1..8],
        };
        let taken = &mut taken[class as usize][life.start..=life.end];
        let anywhere = taken.iter().fold(0, |anywhere, here| anywhere | here);
        let is_free = |&register: &u8| anywhere >> register & 1 == 0;
        let wished = life.partners.iter().filter_map(|partner| assigned[partner.index()]);
        assigned[index] = wished.chain(all.iter().copied()).find(is_free);
        if let Some(register) = assigned[index] {
            taken.iter_mut().for_each(|here| *here |= 1 << register);
        }
    }
    assigned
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
        carry(function, item, place_of);
    }
}

/// Appends `item`, with a carrier for each spilled register, loaded before it and stored after.
fn carry(function: &mut Function, mut item: Item, place_of: impl Fn(Virtual) -> Option<Memory>) {
    let (mut carriers, mut stores) = (Vec::<(Virtual, Virtual)>::new(), Vec::new());
    item.for_each_virtual(|register, usage| {
        let Some(place) = place_of(*register) else { return };
        let known =
            carriers.iter().find(|(spilled, _)| spilled == register).map(|&(_, carrier)| carrier);
        let carrier = known.unwrap_or_else(|| {
            let carrier = function.virtual_register(function.virtuals[register.index()].class);
            function.virtuals[carrier.index()].is_reload = true;
            carriers.push((*register, carrier));
            carrier
        });
        if usage != Use::Write {
            function.items.push(function.load(carrier, place));
        }
        if matches!(usage, Use::Write | Use::Update) {
            stores.push(function.store(place, carrier));
        }
        *register = carrier;
    });
    function.items.push(item);
    function.items.extend(stores);
}
