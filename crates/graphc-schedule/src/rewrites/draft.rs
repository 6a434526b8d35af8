//! What rewrites need to make nests and scratch buffers of their own.

use graphc_ir::{Combine, MapFn};
use graphc_tensor::{Dim, Number, ScalarType, Symbol};
use rustc_hash::FxHashMap;

use crate::flat::{Buffer, Element, FlatNest, Storage};
use crate::fused::{Expr, ExprId};
use crate::tree::Tree;

/// Buffers in the scratch start on cache lines.
const SCRATCH_ALIGNMENT: usize = 64;

/// The element of a scratch buffer that belongs to the current point.
#[derive(Clone)]
pub(super) struct Temporary {
    pub(super) element: Element,
    pub(super) ty: ScalarType,
}

impl Tree {
    /// Adds a buffer to the scratch, laid out row-major. Each axis is given by the current point's
    /// position on it, and its size.
    pub(super) fn temporary(&mut self, ty: ScalarType, axes: &[(Dim, Dim)]) -> Temporary {
        let (mut offset, mut count) = (Dim::ZERO, Dim::ONE);
        for (position, size) in axes {
            (offset, count) = (offset * size + position, count * size);
        }
        let storage = Storage::Scratch(self.scratch_bytes.clone());
        self.buffers.push(Buffer { storage, is_padded: true, is_weight: false });
        let bytes = (count * (ty.bits() / 8)).div_ceil(SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT;
        self.scratch_bytes = &self.scratch_bytes + bytes;
        Temporary { element: Element { buffer: self.buffers.len() - 1, offset }, ty }
    }
}

/// A nest that is being written.
pub(super) struct Draft(FlatNest);

impl Draft {
    pub(super) fn over(axes: &[Symbol]) -> Self {
        Self(FlatNest { axes: axes.into(), ..FlatNest::default() })
    }

    /// The nest that sets each element of `temporary` to `number`.
    pub(super) fn filling(
        axes: &[Symbol],
        temporary: &Temporary,
        number: impl Into<Number>,
    ) -> FlatNest {
        let mut draft = Self::over(axes);
        let number = draft.number(temporary.ty, number);
        draft.storing([(&temporary.element, number)])
    }

    /// `nest` with its reduction replaced by what `value` writes. It must have no lookups.
    pub(super) fn epilogue(nest: &FlatNest, value: impl FnOnce(&mut Self) -> ExprId) -> FlatNest {
        let mut draft = Self::over(&nest.axes);
        let value = value(&mut draft);
        let stores = draft.results(nest, value);
        draft.storing(stores)
    }

    /// What `nest` stores, and where, if `value` is the result of its reduction.
    pub(super) fn results<'a>(
        &mut self,
        nest: &'a FlatNest,
        value: ExprId,
    ) -> Vec<(&'a Element, ExprId)> {
        let (reduction, ..) = nest.reduction().expect("it has one");
        let copies = &mut [(reduction, value)].into_iter().collect();
        nest.stores.iter().map(|(to, id)| (to, self.copy(nest, *id, copies))).collect()
    }

    pub(super) fn storing<'a>(
        self,
        stores: impl IntoIterator<Item = (&'a Element, ExprId)>,
    ) -> FlatNest {
        FlatNest { stores: stores.into_iter().map(|(to, id)| (to.clone(), id)).collect(), ..self.0 }
    }

    fn push(&mut self, expr: Expr<Element>, ty: ScalarType) -> ExprId {
        self.0.exprs.push((expr, ty));
        ExprId(self.0.exprs.len() - 1)
    }

    pub(super) fn number(&mut self, ty: ScalarType, number: impl Into<Number>) -> ExprId {
        self.push(Expr::Number(ty.encode(number.into())), ty)
    }

    pub(super) fn load(&mut self, temporary: &Temporary) -> ExprId {
        self.push(Expr::Load(temporary.element.clone()), temporary.ty)
    }

    pub(super) fn map<const N: usize>(&mut self, function: MapFn, operands: [ExprId; N]) -> ExprId {
        let types = operands.map(|operand| self.0.exprs[operand.0].1);
        let ty = function.result_type(&types).expect("rewrites keep types");
        self.push(Expr::Map(function, operands.into()), ty)
    }

    pub(super) fn cast(&mut self, x: ExprId, to: ScalarType) -> ExprId {
        if self.0.exprs[x.0].1 == to { x } else { self.map(MapFn::Cast(to), [x]) }
    }

    pub(super) fn reduce(&mut self, combine: Combine, axes: Vec<Symbol>, body: ExprId) -> ExprId {
        self.push(Expr::Reduce(combine, axes, body), self.0.exprs[body.0].1)
    }

    /// Copies an expression of `source` that needs no lookup. `copies` has what stands here for some
    /// of its expressions already, and gets the others.
    pub(super) fn copy(
        &mut self,
        source: &FlatNest,
        id: ExprId,
        copies: &mut FxHashMap<ExprId, ExprId>,
    ) -> ExprId {
        if let Some(&known) = copies.get(&id) {
            return known;
        }
        let (mut expr, ty) = source.exprs[id.0].clone();
        match &mut expr {
            Expr::Map(_, operands) => {
                operands.iter_mut().for_each(|x| *x = self.copy(source, *x, copies))
            }
            Expr::Reduce(_, _, body) => {
                (*body, self.0.product) = (self.copy(source, *body, copies), source.product)
            }
            Expr::Number(_) | Expr::Index(_) | Expr::Load(_) => {}
        }
        let copy = self.push(expr, ty);
        copies.insert(id, copy);
        copy
    }
}
