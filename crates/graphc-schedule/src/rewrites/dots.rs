//! Lets a dot-product instruction take several steps of a sum at a time.

use graphc_ir::{Combine, MapFn};
use graphc_tensor::{Dim, ScalarType};

use crate::flat::{Element, FlatNest};
use crate::fused::{Expr, ExprId, extent};

/// If the nest's plan has a dot product, drops the innermost axis of its sum, which runs through the
/// parts of one 32-bit word in both operands, and loads whole words. It gives `None` if a view of an
/// operand has cut up its words.
pub(super) fn in_words(nest: &FlatNest) -> Option<FlatNest> {
    let dot = nest.product?.dot?;
    let (sum, axes, body) = nest.reduction()?;
    let (Expr::Reduce(Combine::Sum, ..), Expr::Map(MapFn::Mul, factors)) =
        (&nest.exprs[sum.0].0, &nest.exprs[body.0].0)
    else {
        return None;
    };
    let mut loads = [widened_load(nest, factors[0])?, widened_load(nest, factors[1])?];
    loads.sort_by_key(|&(_, ty)| ty.is_signed());
    let parts = dot.steps();
    let (part, outer) = axes
        .split_last()
        .filter(|(part, outer)| !outer.is_empty() && extent(part).as_size() == Some(parts))?;
    let word = |(element, _): (&Element, _)| {
        let start = element.offset.substitute(&|symbol| (symbol == part).then_some(Dim::ZERO));
        let is_whole = &start + part == element.offset && &start % parts == 0;
        is_whole.then(|| Expr::Load(Element { offset: start / parts, ..*element }))
    };
    let words = [word(loads[0])?, word(loads[1])?];

    // The casts' places take the words, and the narrow loads are left without a reader.
    let mut places = [factors[0], factors[1]];
    places.sort_unstable_by_key(|id| id.0);
    let mut grouped = nest.substituted(&|symbol| (symbol == part).then_some(Dim::ZERO));
    places
        .iter()
        .zip(words)
        .for_each(|(place, word)| grouped.exprs[place.0] = (word, ScalarType::I32));
    grouped.exprs[body.0].0 = Expr::Map(MapFn::Mul, places.into());
    grouped.exprs[sum.0].0 = Expr::Reduce(Combine::Sum, outer.into(), body);
    (places[0] != places[1]).then_some(FlatNest { dot: Some(dot), ..grouped })
}

fn widened_load(nest: &FlatNest, id: ExprId) -> Option<(&Element, ScalarType)> {
    let Expr::Map(MapFn::Cast(_), operands) = &nest.exprs[id.0].0 else { return None };
    match &nest.exprs[operands[0].0] {
        (Expr::Load(element), ty) => Some((element, *ty)),
        _ => None,
    }
}
