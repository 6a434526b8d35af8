//! The indices that a tile reads from data, each checked before it is used.

use graphc_schedule::flat::FlatLookup;
use graphc_schedule::fused::{Expr, ExprId, extent};
use graphc_tensor::{Dim, ScalarType};

use super::{Point, Tile};
use crate::kernel::{Binary, Compare, Reg, Type};
use crate::lower::indices::Code;

impl Tile<'_> {
    /// Checks the idle lookups of the reduction's steps, or the others.
    pub(super) fn check_idle_lookups(&mut self, code: &mut Code, point: Point, is_inner: bool) {
        for lookup in self.analysis.idle_lookups.iter().filter(|lookup| lookup.is_inner == is_inner)
        {
            self.look_up(code, lookup, point);
        }
    }

    /// An index from data, counted from the start and checked.
    pub(super) fn look_up(
        &mut self,
        code: &mut Code,
        FlatLookup { symbol, index: id, status, .. }: &FlatLookup,
        point: Point,
    ) -> Dim {
        let varies = self.analysis.by_lane[id.0] && code.b.machine.lanes > 1;
        let mut index = self.narrowed(code, *id, point);
        if let Some(tail) = self.tail(point).filter(|_| varies) {
            let (mask, first) = (code.b.mask(tail), code.b.number(index, 0));
            index = code.b.select(mask, index, first);
        }
        let size = code.in_lanes(extent(symbol), None);
        let b = &mut *code.b;
        let (is_negative, wrapped) =
            (b.compare_with(Compare::Less, index, 0), b.binary(Binary::Add, index, size));
        let index = b.select(is_negative, wrapped, index);
        let (below, above) =
            (b.compare_with(Compare::Less, index, 0), b.compare(Compare::AtMost, size, index));
        let is_bad = b.binary(Binary::Or, below, above);
        let index = b.unless(index, is_bad, *status);
        let index = if varies { index } else { b.convert(index, Type::INDEX) };
        code.name(index, extent(symbol))
    }

    /// An index as an `I32`. One that doesn't fit becomes one that is out of every range.
    fn narrowed(&mut self, code: &mut Code, id: ExprId, point: Point) -> Reg {
        let (expr, ty) = &self.analysis.nest.exprs[id.0];
        let clamped = |dim: Dim| dim.greater(i32::MIN).lesser(i32::MAX);
        match expr {
            _ if *ty == ScalarType::I32 => self.value(code, id, point),
            Expr::Number(bits) => code.in_lanes(&clamped((*bits as i64).into()), None),
            Expr::Index(dim) => {
                let dim = clamped(self.resolve(code, dim, point));
                code.in_lanes(&dim, self.tail(point))
            }
            _ => {
                let index = self.value(code, id, point);
                let b = &mut *code.b;
                let high = b.with(Binary::ShiftRightUnsigned, index, 32);
                let [low, high] = [index, high].map(|bits| b.convert(bits, Type::I32));
                let (sign, outside) =
                    (b.with(Binary::ShiftRight, low, 31), b.number(low, i32::MAX));
                let fits = b.compare(Compare::Equal, sign, high);
                b.select(fits, low, outside)
            }
        }
    }
}
