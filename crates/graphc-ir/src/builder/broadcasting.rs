//! Broadcasting along an axis whose size turns out to be 1 only in mid-run.
//!
//! A node broadcasts along axes of the constant size 1, and requires other sizes to be equal. If an
//! input's size breaks that, the program picks another variant before the run. A size from data comes
//! too late for that, so an importer's builder gives each operand the joint size first, by a gather
//! whose indices are all 0 if the operand's own size is 1.

use graphc_tensor::dim::List;
use graphc_tensor::{Dim, ScalarType};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Builder, Relation, Result, Value};

#[derive(Debug, Default)]
pub(super) struct Broadcasting {
    pub is_on: bool,
    /// For each joint size, the two that met in it.
    joints: FxHashMap<Dim, [Dim; 2]>,
}

fn may_be_one(size: &Dim) -> bool {
    let (least, most) = size.bounds();
    (least..=most).contains(&1)
}

impl Builder {
    /// The size to which `sizes` broadcast, if only a run can tell which of them are 1.
    #[doc(hidden)]
    pub fn joint_size(&mut self, sizes: &[Dim]) -> Option<Dim> {
        let others = || sizes.iter().filter(|size| **size != 1);
        let first = others().next().filter(|_| self.broadcasting.is_on)?;
        let is_open = others().any(|size| size != first)
            && others().any(may_be_one)
            && others().any(|size| self.depends_on_data(size));
        is_open.then(|| others().fold(first.clone(), |joint, size| self.join(joint, size)))
    }

    /// Whether `joint` comes from broadcasting `size` with others.
    #[doc(hidden)]
    pub fn is_joint_of(&self, joint: &Dim, size: &Dim) -> bool {
        let (mut pending, mut seen) = (vec![joint], FxHashSet::default());
        while let Some(next) = pending.pop() {
            if seen.insert(next) {
                pending.extend(self.broadcasting.joints.get(next).into_iter().flatten());
            }
        }
        seen.contains(size)
    }

    /// The operands with one size on each axis that has a [joint size](Self::joint_size). Axes face
    /// each other from the last on, and the last `skipped` of each operand take no part.
    pub(crate) fn broadcast_in_mid_run(
        &mut self,
        operands: &[Value],
        skipped: usize,
    ) -> Result<Vec<Value>> {
        let mut stretched = operands.to_vec();
        if !self.broadcasting.is_on {
            return Ok(stretched);
        }
        let rank = operands.iter().map(|&x| self.rank(x)).max().unwrap_or(0);
        for from_end in skipped + 1..=rank {
            let axis = |b: &Self, x: Value| b.rank(x).checked_sub(from_end);
            let size = |&x: &Value| Some(self.graph.shape(x)[axis(self, x)?].clone());
            let sizes: Vec<_> = operands.iter().filter_map(size).collect();
            let Some(joint) = self.joint_size(&sizes) else { continue };
            let shapes = operands.iter().map(|&x| List(self.graph.shape(x)).to_string());
            let why =
                format!("the shapes {} don't broadcast", Vec::from_iter(shapes).join(" and "));
            for x in &mut stretched {
                if let Some(axis) = axis(self, *x) {
                    *x = self.stretch(*x, axis, &joint, &why)?;
                }
            }
        }
        Ok(stretched)
    }

    /// `x`, ready to be broadcast to `shape` even if one of its sizes is a 1 that only a run shows.
    pub(super) fn stretch_towards(&mut self, mut x: Value, shape: &[Dim]) -> Result<Value> {
        let own = self.shape(x);
        for ((axis, size), wanted) in own.iter().enumerate().rev().zip(shape.iter().rev()) {
            if self.joint_size(&[size.clone(), wanted.clone()]).is_some() {
                let why = format!("{} doesn't broadcast to {}", List(&own), List(shape));
                x = self.stretch(x, axis, wanted, &why)?;
            }
        }
        Ok(x)
    }

    /// `x` with `size` along an axis, which must have that size or 1. A constant 1 stays.
    pub(crate) fn stretch(
        &mut self,
        x: Value,
        axis: usize,
        size: &Dim,
        why: &str,
    ) -> Result<Value> {
        let own = self.extent(x, axis)?;
        if own == *size || own == 1 || !may_be_one(&own) {
            return Ok(x);
        }
        let (short_own, short_size) = (own.named_size(), size.named_size());
        let mismatch = (&short_own - 1) * (&short_own - short_size);
        self.require(mismatch, Relation::Equal, Dim::ZERO, why)?;
        let positions = self.iota(ScalarType::I32, size)?;
        let step = self.size(ScalarType::I32, &(own - 1).greater(0).lesser(1))?;
        let sources = self.mul(positions, step)?;
        self.gather(x, axis, &[sources])
    }

    fn join(&mut self, a: Dim, b: &Dim) -> Dim {
        let joints = &mut self.broadcasting.joints;
        let covers = |joint: &Dim, size: &Dim| {
            joint == size
                || !may_be_one(joint)
                || joints.get(joint).is_some_and(|x| x.contains(size))
        };
        if covers(&a, b) {
            return a;
        }
        if covers(b, &a) {
            return b.clone();
        }
        // The larger of the two, but 0 if an empty axis meets a 1.
        let joint = (a.greater(b) * a.lesser(b).lesser(1)).to_one_symbol();
        joints.insert(joint.clone(), [a, b.clone()]);
        joint
    }
}
