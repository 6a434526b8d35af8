//! Reshaping to a target in which 0 copies a size and -1 takes what the others leave.
//!
//! Either may be computed. Where a size follows from the inputs' shapes, the graph requires that it
//! means itself, and a call for which it doesn't gets a variant. A size from data gets a formula.

use graphc_tensor::Dim;
use graphc_tensor::dim::List;

use crate::infer::check_shape;
use crate::{Builder, Relation, Result, Value};

impl Builder {
    /// `x` in the shape `target`, where a 0 stands for that position's entry of `copied` if it has
    /// one, and one -1 for whatever the others leave.
    #[doc(hidden)]
    pub fn reshape_to_target(
        &mut self,
        x: Value,
        target: &[Dim],
        copied: &[Option<Dim>],
    ) -> Result<Value> {
        check_shape(target)?;
        let copy = |(size, copied): (&Dim, &Option<Dim>)| {
            copied.as_ref().filter(|_| *size == 0).unwrap_or(size).clone()
        };
        let mut shape: Vec<_> = target.iter().zip(copied).map(copy).collect();
        check_shape(&shape)?;
        let why = format!("{} can't be reshaped to {}", List(&self.shape(x)), List(target));
        let (literal, count) = (shape.clone(), self.descriptor(x).count());
        let always_fits = literal.iter().product::<Dim>() == count;
        for (axis, size) in shape.iter_mut().enumerate() {
            let Some(copied) = copied[axis].as_ref().filter(|x| may_change(size, x)) else {
                continue;
            };
            // A target that fits as it stands has another reading only if a second size is 0 too.
            let others = literal[..axis].iter().chain(&literal[axis + 1..]);
            let others: Dim = if always_fits { others.product() } else { Dim::ZERO };
            let keeps = (size.greater(-&*size) + others.greater(0)).lesser(1);
            if keeps == 1 {
                continue;
            }
            if self.depends_on_data(size) {
                *size = (&*size + copied * (-keeps + 1).to_one_symbol()).to_one_symbol();
            } else if self.depends_on_data(&keeps) || self.depends_on_data(copied) {
                self.require(Dim::ONE, Relation::AtMost, size.clone(), &why)?;
            } else {
                self.require(copied.lesser(1), Relation::AtMost, keeps, &why)?;
            }
        }
        let mut may_be_open = |size: &Dim| size.bounds().0 < 0 && self.depends_on_data(size);
        if !always_fits && target.iter().any(&mut may_be_open) {
            shape = self.fill_open_size(&shape, &count, &why)?;
        }
        self.reshape_inferring(x, &shape)
    }

    /// `shape` with what the others leave of `count` in the place of a size that turns out to be -1.
    fn fill_open_size(&mut self, shape: &[Dim], count: &Dim, why: &str) -> Result<Vec<Dim>> {
        let is_open = |size: &Dim| (-size).greater(0).lesser(1).to_one_symbol();
        let stated = |size: &Dim| size.greater(0).to_one_symbol();
        let factors = shape.iter().map(|size| (stated(size) + is_open(size)).to_one_symbol());
        let others: Dim = factors.product();
        for size in shape {
            self.require((-1).into(), Relation::AtMost, size.clone(), why)?;
        }
        // At most one size is open, and none if another is 0.
        self.require(shape.iter().map(is_open).sum(), Relation::AtMost, others.lesser(1), why)?;
        let left = (count / others.to_one_symbol().greater(1)).to_one_symbol();
        Ok(shape
            .iter()
            .map(|size| (stated(size) + is_open(size) * &left).to_one_symbol())
            .collect())
    }
}

/// Whether `size` may be 0 while `copied` is not.
fn may_change(size: &Dim, copied: &Dim) -> bool {
    let (least, most) = size.bounds();
    (least..=most).contains(&0) && size != copied && copied / size * size != *copied
}
