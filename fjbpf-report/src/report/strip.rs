//! Draws figures over time, as one line of characters.

use fjbpf_analysis::profile::summary::WorkerTimeline;
use fjbpf_model::units::Nanos;

pub const LEGEND: &str = "█ task  ▒ scan  ░ run queue  x blocked  j join  G gc  · idle";
const STATES: [char; 7] = ['█', '▒', '░', 'x', 'j', 'G', '·'];
pub const LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// For each step, a worker's time in each of [`STATES`], and its steals.
pub struct Strip(Vec<([Nanos; 7], u64)>);

/// One character of a strip.
pub struct Mark {
    /// The longest.
    pub state: char,
    /// From 0 to 1.
    pub in_tasks: f64,
    pub steals: u64,
}

/// The steps that each of `width` characters stands for. If there are too few, neighbours repeat one.
pub fn columns<T>(steps: &[T], width: usize) -> impl Iterator<Item = &[T]> {
    (0..width).filter_map(move |column| {
        let first = column * steps.len() / width;
        steps.get(first..((column + 1) * steps.len() / width).max(first + 1))
    })
}

impl Strip {
    pub fn of(timeline: &WorkerTimeline) -> Self {
        let step = |at: usize| {
            let (WorkerTimeline { runnable_ns, blocked_ns, join_ns, gc_ns, idle_ns, .. }, scanning) =
                (timeline, timeline.scanning_ns[at].unwrap_or_default());
            let states = [
                timeline.on_cpu_ns[at] - scanning,
                scanning,
                runnable_ns[at],
                blocked_ns[at],
                join_ns[at],
                gc_ns[at],
                idle_ns[at],
            ];
            (states, timeline.steals.as_ref().map_or(0, |steals| steals[at]))
        };
        Self((0..timeline.on_cpu_ns.len()).map(step).collect())
    }

    pub fn steps(&self) -> usize {
        self.0.len()
    }

    pub fn draw(&self, width: usize) -> Vec<Mark> {
        let column = |steps: &[([Nanos; 7], u64)]| {
            let times: [Nanos; 7] = std::array::from_fn(|state| steps.iter().map(|it| it.0[state]).sum());
            let longest =
                times.iter().zip(STATES).rev().max_by_key(|(time, _)| **time).filter(|(time, _)| time.0 > 0);
            Mark {
                state: longest.map_or(' ', |(_, mark)| mark),
                in_tasks: times[0].0 as f64 / times.into_iter().sum::<Nanos>().0.max(1) as f64,
                steals: steps.iter().map(|it| it.1).fold(0, u64::saturating_add),
            }
        };
        columns(&self.0, width).map(column).collect()
    }
}

/// Each column's highest value, on a scale from zero to the highest of all.
pub fn sparkline(values: &[Option<f64>], width: usize) -> String {
    let highest = |values: &[Option<f64>]| values.iter().flatten().copied().reduce(f64::max);
    let top = highest(values).unwrap_or(0.0);
    let level = |value: f64| LEVELS[((value / top * 7.0).round() as usize).min(7)];
    columns(values, width.min(values.len())).map(|values| highest(values).map_or(' ', level)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sparkline_keeps_peaks_and_leaves_what_was_not_read_blank() {
        assert_eq!(
            sparkline(&[None, None, Some(0.0), Some(8.0), Some(4.0), None, Some(0.0), None], 4),
            " █▅▁"
        );
        assert_eq!(sparkline(&[Some(0.0)], 9), "▁");
    }
}
