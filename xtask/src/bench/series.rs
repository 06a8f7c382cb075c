//! Keeps one figure from each round, shown as its median and range.

use std::fmt;

#[derive(Clone, Default)]
pub struct Series(Vec<f64>);

impl Series {
    pub fn push(&mut self, value: f64) {
        self.0.push(value);
    }

    /// It is not a number if no figure is.
    pub fn median(&self) -> f64 {
        let sorted = self.sorted();
        sorted
            .get(sorted.len() / 2)
            .map_or(f64::NAN, |upper| f64::midpoint(sorted[(sorted.len() - 1) / 2], *upper))
    }

    fn sorted(&self) -> Vec<f64> {
        let mut sorted: Vec<_> = self.0.iter().copied().filter(|it| it.is_finite()).collect();
        sorted.sort_by(f64::total_cmp);
        sorted
    }

    /// Combines the figures of the same round.
    pub fn with(&self, other: &Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        self.0.iter().zip(&other.0).map(|(&one, &other)| combine(one, other)).collect()
    }

    pub fn over(&self, other: &Self) -> Self {
        self.with(other, |one, other| one / other)
    }

    /// Round by round.
    pub fn geometric_mean(all: &[Self]) -> Self {
        let product = all.iter().cloned().reduce(|product, next| product.with(&next, |a, b| a * b));
        product.unwrap_or_default().0.iter().map(|it| it.powf(1.0 / all.len() as f64)).collect()
    }

    /// For ratios that vary by more than the effect: their geometric mean, and the interval that holds the true one 19 times in 20.
    pub fn mean_with_interval(&self) -> String {
        let logs: Vec<_> = self.0.iter().map(|it| it.ln()).filter(|it| it.is_finite()).collect();
        let count = logs.len() as f64;
        let mean = logs.iter().sum::<f64>() / count;
        let variance = logs.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / (count - 1.0);
        let margin = 2.0 * (variance / count).sqrt();
        if !margin.is_finite() {
            return "missing".into();
        }
        format!("{:.3} (95%: {:.3} to {:.3})", mean.exp(), (mean - margin).exp(), (mean + margin).exp())
    }
}

impl FromIterator<f64> for Series {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        Self(values.into_iter().collect())
    }
}

impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (sorted, median) = (self.sorted(), self.median());
        let (Some(min), Some(max)) = (sorted.first(), sorted.last()) else { return f.write_str("missing") };
        let digits = f.precision().unwrap_or(3);
        write!(f, "{median:.digits$} ({min:.digits$} to {max:.digits$})")
    }
}
