//! Finds an output that lies over another argument, which would give wrong numbers.

use std::ops::Range;

/// The addresses that one argument of a run covers.
pub(crate) struct Span {
    pub addresses: Range<usize>,
    pub is_output: bool,
    /// Among the inputs and then the outputs.
    pub position: usize,
}

/// The positions of two spans that meet, of which one or both are outputs. It allocates nothing.
pub(crate) fn find_overlap(spans: &mut [Span]) -> Option<(usize, usize)> {
    spans.sort_unstable_by_key(|span| span.addresses.start);
    // Of the spans that start earlier, the input and the output that end last.
    let (mut input, mut output): (Option<&Span>, Option<&Span>) = (None, None);
    for span in spans.iter().filter(|span| !span.addresses.is_empty()) {
        let mut rivals = output.into_iter().chain(input.filter(|_| span.is_output));
        if let Some(rival) = rivals.find(|rival| rival.addresses.end > span.addresses.start) {
            return Some((rival.position, span.position));
        }
        let last = if span.is_output { &mut output } else { &mut input };
        if last.is_none_or(|last| last.addresses.end < span.addresses.end) {
            *last = Some(span);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_outputs_must_lie_apart() {
        let find =
            |inputs: &[(usize, usize)], outputs: &[(usize, usize)]| {
                let all = inputs.iter().chain(outputs).zip(0..).map(|(&(start, end), position)| {
                    Span { addresses: start..end, is_output: position >= inputs.len(), position }
                });
                find_overlap(&mut all.collect::<Vec<_>>())
            };
        assert_eq!(find(&[(0, 8), (4, 8)], &[(8, 12), (5, 5), (12, 16)]), None);
        assert_eq!(find(&[(0, 9), (2, 4)], &[(8, 12)]), Some((0, 2)));
        assert_eq!(find(&[(4, 6)], &[(0, 5)]), Some((1, 0)));
        assert_eq!(find(&[], &[(0, 5), (4, 6)]), Some((0, 1)));
    }
}
