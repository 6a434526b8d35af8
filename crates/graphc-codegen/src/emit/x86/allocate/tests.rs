//! The allocator's tests run a function on stand-ins for values, before and after allocation.

use std::hash::{BuildHasher, Hash};

use fastrand::Rng;
use iced_x86::Code;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::super::{
    Class, FRAME_HEADER, Function, Instruction, Item, Memory, Operand, Use, Virtual,
};
use super::registers;

/// The vector registers of AVX2.
const REGISTERS: usize = 16;

/// Any instruction that is not a move.
const WORK: Code = Code::VEX_Vaddps_ymm_ymm_ymmm256;

fn function() -> Function {
    let (items, virtuals, pool) = Default::default();
    Function { is_avx512: false, items, virtuals, pool, frame_bytes: FRAME_HEADER, label_count: 1 }
}

impl Function {
    fn work(&mut self, operands: &[Operand]) {
        self.items.push(Item::new(WORK, operands));
    }

    fn define(&mut self, class: Class) -> Virtual {
        let register = self.virtual_register(class);
        self.work(&[register.write()]);
        register
    }

    fn vectors(&mut self, count: usize) -> Vec<Virtual> {
        (0..count).map(|_| self.define(Class::Vector)).collect()
    }

    fn constant(&mut self) -> Virtual {
        let register = self.virtual_register(Class::Vector);
        let home = Memory::Pool(register.index());
        self.virtuals[register.index()].home = Some(home);
        self.items.push(self.load(register, home));
        register
    }

    fn repeat(&mut self, body: impl FnOnce(&mut Self)) {
        self.items.push(Item::LoopStart);
        body(self);
        self.items.push(Item::LoopEnd);
    }

    /// Allocates registers, and checks that each instruction still reads the values that it did.
    fn allocate(&mut self) -> Vec<u8> {
        let before = Simulation::run(self, &|register| register.index());
        let assigned = registers(self);
        let after = Simulation::run(self, &|register| assigned[register.index()].into());
        assert!(!before.is_empty() && before == after, "an instruction reads another value");
        assigned
    }
}

/// How many of the items touch the frame.
fn frame_accesses(items: &[Item]) -> usize {
    let is_frame = |operand: &Operand| matches!(operand, Operand::Memory(Memory::Frame(_)));
    let touches =
        |item: &&Item| matches!(item, Item::Instruction(x) if x.operands.iter().any(is_frame));
    items.iter().filter(touches).count()
}

fn loop_body(function: &Function) -> &[Item] {
    let position = |is_it: fn(&Item) -> bool| function.items.iter().position(is_it).unwrap();
    &function.items
        [position(|x| matches!(x, Item::LoopStart))..position(|x| matches!(x, Item::LoopEnd))]
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Register(u8, usize),
    Frame(i32),
    Pool(usize),
}

/// Runs each loop twice. A value is a hash of when it was computed, and from what.
struct Simulation<'a> {
    function: &'a Function,
    number: &'a dyn Fn(Virtual) -> usize,
    values: FxHashMap<Place, u64>,
    results: Vec<u64>,
}

impl<'a> Simulation<'a> {
    /// The result of each instruction that does work.
    fn run(function: &'a Function, number: &'a dyn Fn(Virtual) -> usize) -> Vec<u64> {
        let mut simulation =
            Self { function, number, values: FxHashMap::default(), results: Vec::new() };
        let (mut position, mut loops) = (0, Vec::new());
        while let Some(item) = function.items.get(position) {
            match item {
                Item::LoopStart => loops.push(Some(position)),
                Item::LoopEnd => {
                    if let Some(start) = loops.pop().unwrap() {
                        loops.push(None);
                        position = start;
                    }
                }
                Item::Move(to, from) => simulation.copy(to.write(), from.read()),
                Item::Instruction(Instruction { code: WORK, operands, .. }) => {
                    simulation.work(operands)
                }
                Item::Instruction(Instruction { operands, .. }) => {
                    simulation.copy(operands[0], operands[1])
                }
                Item::Label(_) | Item::Jump(..) => {}
            }
            position += 1;
        }
        simulation.results
    }

    fn work(&mut self, operands: &[Operand]) {
        let usage = |operand: &Operand| match operand {
            Operand::Virtual(_, usage, _) => *usage,
            _ => Use::Read,
        };
        let read = operands.iter().filter(|operand| usage(operand) != Use::Write);
        let result = hash((self.results.len(), read.map(|&x| self.value(x)).collect::<Vec<_>>()));
        self.results.push(result);
        for &written in operands.iter().filter(|x| matches!(usage(x), Use::Write | Use::Update)) {
            self.values.insert(self.place(written), result);
        }
    }

    fn copy(&mut self, to: Operand, from: Operand) {
        self.values.insert(self.place(to), self.value(from));
    }

    fn value(&self, operand: Operand) -> u64 {
        match self.place(operand) {
            Place::Pool(offset) => hash(offset),
            place => *self.values.get(&place).expect("nothing is read before it is written"),
        }
    }

    fn place(&self, operand: Operand) -> Place {
        match operand {
            Operand::Virtual(register, ..) => Place::Register(
                self.function.virtuals[register.index()].class as u8,
                (self.number)(register),
            ),
            Operand::Memory(Memory::Frame(offset)) => Place::Frame(offset),
            Operand::Memory(Memory::Pool(offset)) => Place::Pool(offset),
            _ => unreachable!("the tests have no other operands"),
        }
    }
}

fn hash(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}

#[test]
fn values_that_are_live_together_get_registers_of_their_own() {
    let mut f = function();
    let values = f.vectors(REGISTERS);
    values.iter().for_each(|value| f.work(&[value.read()]));
    let mut assigned = f.allocate();
    assigned.sort_unstable();
    assert!(assigned.into_iter().eq(0..REGISTERS as u8));
    assert_eq!(frame_accesses(&f.items), 0);
}

#[test]
fn a_register_is_reused_after_its_last_read() {
    let mut f = function();
    let mut last = f.define(Class::Vector);
    for _ in 0..100 {
        let next = f.virtual_register(Class::Vector);
        f.work(&[next.write(), last.read()]);
        last = next;
    }
    assert!(f.allocate().iter().all(|&register| register == 0));
}

#[test]
fn what_does_not_fit_is_spilled() {
    let mut f = function();
    let values = f.vectors(2 * REGISTERS);
    values.iter().for_each(|value| f.work(&[value.read()]));
    assert!(f.allocate().iter().all(|&register| usize::from(register) < REGISTERS));
    assert!(f.frame_bytes >= FRAME_HEADER + REGISTERS * f.vector_bytes());
}

#[test]
fn a_value_from_outside_a_loop_lives_through_all_of_it() {
    let mut f = function();
    let (outer, mut inner) = (f.define(Class::Vector), None);
    f.repeat(|f| {
        f.work(&[outer.read()]);
        inner = Some(f.define(Class::Vector));
    });
    let assigned = f.allocate();
    assert_ne!(assigned[outer.index()], assigned[inner.unwrap().index()]);
}

#[test]
fn accumulators_stay_in_registers_and_what_the_loop_does_not_use_is_spilled() {
    let mut f = function();
    let (idle, sums) = (f.vectors(REGISTERS), f.vectors(12));
    f.repeat(|f| {
        let columns = f.vectors(2);
        for row in sums.chunks(2) {
            let element = f.define(Class::Vector);
            for (sum, column) in row.iter().zip(&columns) {
                f.work(&[sum.update(), element.read(), column.read_or_load()]);
            }
        }
    });
    sums.iter().chain(&idle).for_each(|value| f.work(&[value.read()]));
    f.allocate();
    assert!(frame_accesses(&f.items) > 0);
    assert_eq!(frame_accesses(loop_body(&f)), 0);
}

#[test]
fn constants_that_do_not_fit_are_operands_in_memory() {
    let mut f = function();
    let constants: Vec<_> = (0..2 * REGISTERS).map(|_| f.constant()).collect();
    f.repeat(|f| {
        let sum = f.define(Class::Vector);
        constants.iter().for_each(|constant| f.work(&[sum.update(), constant.read_or_load()]));
    });
    let length = loop_body(&f).len();
    f.allocate();
    assert_eq!((loop_body(&f).len(), f.frame_bytes), (length, FRAME_HEADER));
}

#[test]
fn a_light_loop_holds_the_constants_that_a_heavy_one_spills() {
    let mut f = function();
    let (constant, sum) = (f.constant(), f.define(Class::Vector));
    f.repeat(|f| f.work(&[sum.update(), constant.read_or_load()]));
    let sums = f.vectors(REGISTERS);
    f.repeat(|f| sums.iter().for_each(|sum| f.work(&[sum.update(), constant.read_or_load()])));
    f.allocate();
    let is_load = |operand: &Operand| matches!(operand, Operand::Memory(_));
    let loads =
        |item: &&Item| matches!(item, Item::Instruction(x) if x.operands.iter().any(is_load));
    let light = f.items.iter().skip_while(|item| !matches!(item, Item::LoopStart));
    let mut light = light.take_while(|item| !matches!(item, Item::LoopEnd));
    assert!(light.all(|item| !loads(&item)));
    assert!(f.items.iter().filter(loads).count() > REGISTERS);
}

#[test]
fn a_copy_shares_the_register_of_its_source() {
    let mut f = function();
    let (other, source) = (f.define(Class::Vector), f.define(Class::Vector));
    f.work(&[other.read()]);
    let copy = f.virtual_register(Class::Vector);
    f.items.push(Item::Move(copy, source));
    f.work(&[copy.read()]);
    let assigned = f.allocate();
    assert_eq!(assigned[copy.index()], assigned[source.index()]);
}

#[test]
fn random_functions_keep_their_values() {
    let mut spilling = 0;
    for seed in 0..200 {
        let mut f = Function { is_avx512: seed % 2 == 0, ..function() };
        let class = [Class::General, Class::Vector, Class::Mask][seed as usize % 3];
        let first = f.define(class);
        random_block(&mut f, &mut Rng::with_seed(seed), vec![first], 0);
        f.allocate();
        spilling += usize::from(frame_accesses(&f.items) > 0);
    }
    assert!(spilling > 50);
}

fn random_block(f: &mut Function, rng: &mut Rng, mut values: Vec<Virtual>, depth: usize) {
    let class = f.virtuals[values[0].index()].class;
    for _ in 0..rng.usize(..100 >> (2 * depth)) {
        let [a, b, c] = [(); 3].map(|()| values[rng.usize(..values.len())]);
        match rng.u8(..10) {
            0 if depth < 2 => f.repeat(|f| random_block(f, rng, values.clone(), depth + 1)),
            1 => f.items.push(Item::Move(a, b)),
            2 | 3 => f.work(&[a.update(), b.read(), c.read_or_load()]),
            _ => {
                let result = f.virtual_register(class);
                f.work(&[result.write(), a.read(), b.read_or_load()]);
                values.push(result);
            }
        }
    }
}
