//! Moving elements between lanes.

use graphc_tensor::ScalarType;

use super::{Builder, Inst, Reg, Type, Unary};

impl Builder {
    /// Lane `k` is lane `source(k)` of `a` and `b` laid end to end.
    pub(crate) fn shuffle(&mut self, a: Reg, b: Reg, source: impl Fn(usize) -> usize) -> Reg {
        self.shuffle_all(&[a, b], source)
    }

    /// As many vectors, which hold the first lane of each of `rows`, then the second of each, and so on.
    pub(crate) fn interleave(&mut self, rows: &[Reg]) -> Vec<Reg> {
        let (count, lanes) = (rows.len(), self.machine.lanes);
        let source = |element: usize| element % count * lanes + element / count;
        (0..count).map(|at| self.shuffle_all(rows, |lane| source(at * lanes + lane))).collect()
    }

    /// Lane `k` is lane `source(k)` of all `vectors` laid end to end.
    pub(super) fn shuffle_all(&mut self, vectors: &[Reg], source: impl Fn(usize) -> usize) -> Reg {
        let ty = self.ty(vectors[0]);
        let pattern: Vec<_> = (0..self.machine.lanes).map(|lane| source(lane) as u8).collect();
        if let Some((element, packed)) =
            self.all_packed(vectors).filter(|_| self.machine.shuffles_packed())
        {
            let packed = self.shuffle_registers(&packed, &pattern);
            return self.extended(element, packed);
        }
        if !self.is_pair(ty) {
            return self.shuffle_registers(vectors, &pattern);
        }
        let sources: Vec<_> = vectors.iter().flat_map(|&vector| self.halves(vector)).collect();
        let (low, high) = pattern.split_at(pattern.len() / 2);
        let halves = [low, high].map(|pattern| self.shuffle_registers(&sources, pattern));
        self.join_halves(ty, halves)
    }

    fn extended(&mut self, element: ScalarType, packed: Reg) -> Reg {
        let extended = self.push(Type::I32, Inst::Unary(Unary::Extend(element), packed));
        self.note_packed(extended, element, packed)
    }

    /// The type and the packed form of the `vectors`, if they can be interleaved as that.
    fn all_packed(&self, vectors: &[Reg]) -> Option<(ScalarType, Vec<Reg>)> {
        let (element, _) =
            self.known_packed(vectors[0]).filter(|_| self.machine.interleaves_packed())?;
        let packed = |&vector| self.known_packed(vector).filter(|&(own, _)| own == element);
        Some((element, vectors.iter().map(|x| Some(packed(x)?.1)).collect::<Option<_>>()?))
    }

    /// A shuffle of `sources` that are one machine register each. An instruction takes two
    /// sources, so each further one is merged into the result of those before it.
    fn shuffle_registers(&mut self, sources: &[Reg], pattern: &[u8]) -> Reg {
        let (ty, lanes) = (self.ty(sources[0]), pattern.len());
        // For each lane of the result: the register that has its element, and the lane there.
        let mut places: Vec<_> = pattern
            .iter()
            .map(|&at| (sources[usize::from(at) / lanes], at % lanes as u8))
            .collect();
        loop {
            let first = places[0].0;
            let second = places.iter().map(|&(source, _)| source).find(|&source| source != first);
            let is_in_place = (0..).zip(&places).all(|(lane, &place)| place == (first, lane));
            if is_in_place && !self.is_variable(first) {
                return first;
            }
            let source_of = |&(source, lane): &(Reg, u8)| match source {
                _ if source == first => Some(lane),
                _ => (Some(source) == second).then_some(lane + lanes as u8),
            };
            let sources: Vec<_> = places.iter().map(source_of).collect();
            let step = sources.iter().map(|source| source.unwrap_or(places[0].1)).collect();
            let merged = self.push(ty, Inst::Shuffle(first, second.unwrap_or(first), step));
            for (lane, _) in sources.iter().enumerate().filter(|(_, source)| source.is_some()) {
                places[lane] = (merged, lane as u8);
            }
        }
    }

    /// Lane `k` of result `j` is lane `j` of vector `k`, for as many vectors as lanes.
    ///
    /// Each round [exchanges](Builder::exchange) one bit of the lane's number with that bit of the
    /// vector's.
    pub(crate) fn transpose(&mut self, mut vectors: Vec<Reg>) -> Vec<Reg> {
        if let Some((element, packed)) = self.all_packed(&vectors) {
            let transposed = self.transpose_packed(packed);
            return transposed.into_iter().map(|packed| self.extended(element, packed)).collect();
        }
        let lanes = self.machine.lanes;
        for bit in (0..lanes.ilog2()).map(|digit| 1 << digit) {
            for low in (0..lanes).filter(|low| low & bit == 0) {
                [vectors[low], vectors[low | bit]] =
                    self.exchange([vectors[low], vectors[low | bit]], bit);
            }
        }
        if self.interleaves_quads(vectors[0]) {
            vectors.chunks_mut(4).for_each(|four| four.swap(1, 2));
        }
        vectors
    }

    /// The lanes of two vectors whose numbers lack `bit`, and those whose numbers have it. In both
    /// results, that bit of a lane's number tells which vector it is from.
    ///
    /// For 32-bit lanes no CPU does that to the lowest bit in one instruction. So the two are then
    /// interleaved within each 128 bits, which tells the results apart by the second bit instead.
    pub(crate) fn exchange(&mut self, [a, b]: [Reg; 2], bit: usize) -> [Reg; 2] {
        let (lanes, interleaves) = (self.machine.lanes, self.interleaves_quads(a));
        [0, bit].map(|own| {
            self.shuffle(a, b, |lane| {
                let within = match bit {
                    1 if interleaves => lane & !3 | own << 1 | lane >> 1 & 1,
                    _ => lane & !bit | own,
                };
                within + if lane & bit == 0 { 0 } else { lanes }
            })
        })
    }

    fn interleaves_quads(&self, vector: Reg) -> bool {
        self.machine.lanes >= 4 && !self.ty(vector).is_64_bit()
    }

    /// A packed vector lies within 128 bits, so one instruction interleaves two of them whole. Each
    /// round of that rotates the bits of the vector's and the lane's number, taken together, by one.
    fn transpose_packed(&mut self, mut vectors: Vec<Reg>) -> Vec<Reg> {
        let lanes = self.machine.lanes;
        for _ in 0..lanes.ilog2() {
            let interleaved = |result: usize| {
                let (a, b) = (vectors[result / 2], vectors[(result + lanes) / 2]);
                let source =
                    |lane: usize| (lane % 2 * lanes + (result % 2 * lanes + lane) / 2) as u8;
                self.shuffle_registers(&[a, b], &(0..lanes).map(source).collect::<Vec<_>>())
            };
            vectors = (0..lanes).map(interleaved).collect();
        }
        vectors
    }
}
