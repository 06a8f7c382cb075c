//! Keeps the values of one JVM, pool or task type, and writes them in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use fjbpf_model::text::printable;
use fjbpf_model::units::Nanos;

use super::families::Family;

/// A gauge that has not been measured for this long is left out.
const FRESH: Nanos = Nanos::millis(1500);

/// A label whose values are fixed.
pub type Which = Option<(&'static str, &'static str)>;

/// Each with the time of its last change.
#[derive(Default)]
pub struct Values(BTreeMap<(&'static Family, Which), (f64, Nanos)>);

pub trait Figure {
    fn value(self) -> f64;
}

impl Figure for Nanos {
    fn value(self) -> f64 {
        self.seconds()
    }
}

impl Figure for u64 {
    fn value(self) -> f64 {
        self as f64
    }
}

impl Figure for u32 {
    fn value(self) -> f64 {
        self.into()
    }
}

impl Figure for f64 {
    fn value(self) -> f64 {
        self
    }
}

/// The values, as they are at one moment.
pub struct Update<'a>(&'a mut Values, Nanos);

impl Update<'_> {
    pub fn add(&mut self, family: &'static Family, measured: Option<impl Figure>) {
        self.add_to(family, None, measured);
    }

    /// A counter sums all that it was ever given, and a gauge what it is given at one moment.
    pub fn add_to(&mut self, family: &'static Family, which: Which, measured: Option<impl Figure>) {
        let Some(measured) = measured else { return };
        let (value, changed) = self.0.0.entry((family, which)).or_default();
        let kept = if family.is_counter() || *changed == self.1 { *value } else { 0.0 };
        *value = kept + measured.value();
        *changed = self.1;
    }
}

impl Values {
    pub fn at(&mut self, now: Nanos) -> Update<'_> {
        Update(self, now)
    }
}

/// The format wants each family's lines together.
#[derive(Default)]
pub struct Page(BTreeMap<&'static Family, String>);

impl Page {
    pub fn add(&mut self, values: &Values, labels: &[(&str, &str)], now: Nanos) {
        for ((family, which), (value, changed)) in &values.0 {
            if family.is_counter() || now - *changed < FRESH {
                self.add_line(family, labels.iter().copied().chain(*which), *value);
            }
        }
    }

    /// To Prometheus, an empty label is an absent one.
    pub fn add_line<'a>(
        &mut self,
        family: &'static Family,
        labels: impl Iterator<Item = (&'a str, &'a str)>,
        value: f64,
    ) {
        let quoted =
            |(name, text)| format!("{name}=\"{}\"", str::replace(text, '\\', "\\\\").replace('"', "\\\""));
        let labels: Vec<_> = labels.filter(|(_, text)| !text.is_empty()).map(quoted).collect();
        let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        let _ = writeln!(self.0.entry(family).or_default(), "{}{labels} {value}", family.name);
    }
}

impl fmt::Display for Page {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|(family @ Family { name, help }, lines)| {
            let kind = if family.is_counter() { "counter" } else { "gauge" };
            write!(f, "# HELP {name} {help}\n# TYPE {name} {kind}\n{lines}")
        })
    }
}

/// What a name is known by, so that names which would look the same on the page are one series.
pub fn label(name: &str) -> String {
    const MOST_CHARACTERS: usize = 200;
    printable(name).chars().take(MOST_CHARACTERS).collect()
}
