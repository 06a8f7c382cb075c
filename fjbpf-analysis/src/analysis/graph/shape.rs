//! Works out how much work could run at once at each point along the span, given as many cores as it could use.
//!
//! Work and span alone only bound the speed-up. This also tells the serial part of the span from the rest.

use fjbpf_model::event::SpanShape;
use fjbpf_model::units::Nanos;

/// A run with more phases than this has them blurred, and then looks more parallel than it is.
const STEPS: usize = 16 * 1024;

#[derive(Clone, Default)]
pub struct Shape {
    /// A step is this many bits of nanoseconds long.
    shift: u32,
    /// For each step: the work of the pieces that begin or end in it, and how many more pieces cover the whole of
    /// it than covered the step before.
    steps: Vec<(u64, i64)>,
}

impl Shape {
    /// A piece of work that could start once `start` nanoseconds of the span are over.
    pub fn add(&mut self, start: u64, length: u64) {
        let end = start.saturating_add(length);
        while end >> self.shift >= STEPS as u64 {
            let works: Vec<_> = self.works().collect();
            self.steps =
                works.chunks(2).map(|pair| (pair.iter().copied().fold(0, u64::saturating_add), 0)).collect();
            self.shift += 1;
        }
        let (first, last) = ((start >> self.shift) as usize, (end >> self.shift) as usize);
        if last >= self.steps.len() {
            self.steps.resize(last + 1, (0, 0));
        }
        let mut put = |step: usize, work: u64| self.steps[step].0 = self.steps[step].0.saturating_add(work);
        if first == last {
            return put(first, length);
        }
        put(first, ((first as u64 + 1) << self.shift) - start);
        put(last, end - ((last as u64) << self.shift));
        self.steps[first + 1].1 += 1;
        self.steps[last].1 -= 1;
    }

    fn works(&self) -> impl Iterator<Item = u64> {
        self.steps.iter().scan(0, |covering: &mut i64, (part, more)| {
            *covering += more;
            Some(part.saturating_add(covering.cast_unsigned().saturating_mul(1 << self.shift)))
        })
    }

    pub fn results(&self) -> SpanShape {
        SpanShape { step: Nanos(1 << self.shift), works: self.works().map(Nanos).collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_serial_part_of_the_span_holds_two_cores_back() {
        let mut shape = Shape::default();
        shape.add(0, 3_000_000);
        for _ in 0..4 {
            shape.add(3_000_000, 2_000_000);
        }
        assert_eq!(shape.works().sum::<u64>(), 11_000_000);
        assert_eq!([2, 64].map(|cores| (shape.results().time_on(cores) / 1e5).round()), [70.0, 50.0]);
    }
}
