//! Matches concrete shapes to descriptors, and says exactly what is wrong if they don't fit.

use std::collections::{BTreeMap, BTreeSet};

use graphc_tensor::{Dim, NDArrayDescriptor, Symbol};

use crate::{Error, Result};

/// An argument's name, what it must be, and the shape that it has.
pub(crate) type Sized<'a> = (&'a str, &'a NDArrayDescriptor, &'a [usize]);

/// The size of each symbol that is a whole dimension of one of the arguments.
pub(crate) fn fit(arguments: &[Sized<'_>]) -> Result<BTreeMap<Symbol, i64>> {
    let mut sizes: BTreeMap<&Symbol, (&str, usize)> = BTreeMap::new();
    for &(name, descriptor, shape) in arguments {
        if shape.len() != descriptor.rank() {
            let (expected, found) = (descriptor.clone().into(), shape.into());
            return Err(Error::WrongRank { name: name.into(), expected, found });
        }
        for (axis, (dim, &size)) in descriptor.shape().iter().zip(shape).enumerate() {
            let Some(symbol) = dim.as_symbol() else { continue };
            check_size(name, axis, dim.clone(), size)?;
            let (first_name, first_size) = *sizes.entry(symbol).or_insert((name, size));
            if first_size != size {
                return Err(Error::Clash {
                    dimension: symbol.name().into(),
                    first: (first_name.into(), first_size),
                    second: (name.into(), size),
                });
            }
        }
    }
    let known = |symbol: &Symbol| sizes.get(symbol).map(|(_, size)| Dim::from(size));
    for &(name, descriptor, shape) in arguments {
        for (axis, (dim, &size)) in descriptor.shape().iter().zip(shape).enumerate() {
            check_size(name, axis, dim.substitute(&known), size)?;
        }
    }
    Ok(sizes.into_iter().map(|(symbol, (_, size))| (symbol.clone(), size as i64)).collect())
}

/// The names of the dimensions to which the arguments give more than one size.
pub(crate) fn contradicted(arguments: &[Sized<'_>]) -> BTreeSet<String> {
    let mut sizes = BTreeMap::new();
    let axes =
        arguments.iter().flat_map(|(_, descriptor, shape)| descriptor.shape().iter().zip(*shape));
    let named = axes.filter_map(|(dim, size)| Some((dim.as_symbol()?, size)));
    let differing = named.filter(|&(symbol, size)| *sizes.entry(symbol).or_insert(size) != size);
    differing.map(|(symbol, _)| symbol.name().into()).collect()
}

fn check_size(name: &str, axis: usize, expected: Dim, found: usize) -> Result<()> {
    let (least, most) = expected.bounds();
    match i64::try_from(found).is_ok_and(|size| (least..=most).contains(&size)) {
        true => Ok(()),
        false => {
            Err(Error::WrongSize { name: name.into(), axis, expected, found, is_next_state: false })
        }
    }
}
