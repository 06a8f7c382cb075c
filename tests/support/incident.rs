//! The table of incidents, and what counts as the right findings for each. The rules' own tests and a benchmark share this file.
#![allow(dead_code, reason = "each of the three uses a part of it")]

/// The kinds and the places to blame are model-labelled.
const TABLE: &str = include_str!("../incidents/expected.tsv");

pub struct Incident {
    /// A method of `tests/java/Incidents.java`. If it has a `report`, it is a class in `tests/incidents`.
    pub program: &'static str,
    pub jdk: u32,
    pub flags: Vec<&'static str>,
    /// Any of these is right as the first finding. With none, nothing is wrong with either twin.
    pub kinds: Vec<&'static str>,
    /// That finding's place must start with one of these.
    pub blame: Vec<&'static str>,
    /// The figure that the program prints, and that the advice should improve.
    pub gain: Option<&'static str>,
    /// The address of the public bug report that it was rebuilt from.
    pub report: Option<&'static str>,
}

pub fn all() -> impl Iterator<Item = Incident> {
    TABLE.lines().skip(1).map(|line| {
        let cells: Vec<_> = line.split('\t').map(|cell| Some(cell).filter(|it| *it != "-")).collect();
        let list = |column: usize, separator| {
            cells[column].map_or_else(Vec::new, |it| it.split(separator).collect())
        };
        Incident {
            program: cells[0].unwrap(),
            jdk: cells[1].unwrap().parse().unwrap(),
            flags: list(2, ' '),
            kinds: list(3, ','),
            blame: list(4, ','),
            gain: cells[5],
            report: cells[6],
        }
    })
}

impl Incident {
    /// `health` is `sick` or `healthy`, and the findings are kinds with their places.
    pub fn is_answered_by(&self, health: &str, findings: &[(&str, Option<&str>)]) -> bool {
        if health == "healthy" || self.kinds.is_empty() {
            return findings.is_empty();
        }
        let is_to_blame = |place: &str| self.blame.iter().any(|method| place.starts_with(method));
        findings.first().is_some_and(|(kind, place)| {
            self.kinds.contains(kind) && (self.blame.is_empty() || place.is_some_and(is_to_blame))
        })
    }
}
