//! Tells steady growth from a level that only varies, jumps once or levels off.

use fjbpf_model::units::Nanos;

/// The readings are cut into this many parts of equal time, or as few as that, so that each part has one.
const PARTS: (usize, usize) = (5, 8);
/// Where they are too few for that, as collections can be, no gap between two may take more than this share of the time.
const LONGEST_GAP: f64 = 0.7;
/// The late part of a run begins at this share of it.
const LATE: f64 = 0.7;
/// A level keeps up with another from this share of its rate on, since an estimate may miss much.
const KEEPING_UP: f64 = 1.0 / 3.0;
/// An estimate may be off by this share.
const ESTIMATES_ERROR: f64 = 0.1;
/// A fall is marked from this share of the level on.
const FALL: f64 = 0.1;
/// Anything grows for a moment.
const LEAST_TIME: Nanos = Nanos::millis(3000);

#[derive(Debug)]
pub struct Growth {
    pub from: u64,
    pub to: u64,
    pub time: Nanos,
    /// Bytes a second.
    pub rate: f64,
}

/// `series` has a level for some of its steps.
///
/// Only what never comes down again counts. So garbage that piles up until an old collection, and then goes, is no growth.
pub fn steady(series: &[Option<u64>], step: Nanos) -> Option<Growth> {
    let mut readings: Vec<_> =
        series.iter().enumerate().filter_map(|(at, level)| Some((at, (*level)?))).collect();
    for index in (1..readings.len()).rev() {
        readings[index - 1].1 = readings[index - 1].1.min(readings[index].1);
    }
    let (first, last) = (*readings.first()?, *readings.last()?);
    let time = step.scaled((last.0 - first.0) as f64);
    // The first reading of each part, and the last of all.
    let marks = |parts: usize| {
        let mut marks = readings.clone();
        marks.dedup_by_key(|(at, _)| (*at - first.0) * parts / (last.0 - first.0).max(1));
        marks
    };
    let whole = (PARTS.0..=PARTS.1)
        .rev()
        .map(|parts| (marks(parts), parts))
        .find(|(marks, parts)| marks.len() == parts + 1);
    let is_sparse = whole.is_none();
    let marks = whole.map_or_else(|| marks(PARTS.0), |(marks, _)| marks);
    let longest_gap = marks.windows(2).map(|pair| pair[1].0 - pair[0].0).max()?;
    if time < LEAST_TIME || longest_gap as f64 > LONGEST_GAP * (last.0 - first.0) as f64 {
        return None;
    }
    let rate = |from: (usize, u64), to: (usize, u64)| {
        (to.1 - from.1) as f64 / step.scaled((to.0 - from.0) as f64).seconds()
    };
    let rates: Vec<_> = marks.windows(2).map(|pair| rate(pair[0], pair[1])).collect();
    let mut sorted = rates.clone();
    sorted.sort_by(f64::total_cmp);
    let usual = sorted[(sorted.len() - 1) / 2];
    let stalls = rates.iter().filter(|rate| **rate < usual / 3.0).count();
    let goes_on = rates[rates.len() - 1] >= usual / 3.0 && rate(marks[marks.len() - 3], last) >= 0.7 * usual;
    // With few readings a stall or a jump cannot be told from a trend, so there may be none.
    if is_sparse && sorted[sorted.len() - 1] > 3.0 * sorted[0] {
        return None;
    }
    // A part with a jump or a stall in it says nothing of the rate. The last may end in garbage that has yet to go.
    let settled = &rates[..rates.len() - usize::from(!is_sparse)];
    let like_usual: Vec<_> =
        settled.iter().filter(|rate| (usual / 3.0..=usual * 3.0).contains(*rate)).collect();
    let rate = like_usual.iter().copied().sum::<f64>() / like_usual.len().max(1) as f64;
    (usual > 0.0 && stalls <= rates.len() / 4 && goes_on).then_some(Growth {
        from: first.1,
        to: last.1,
        time,
        rate,
    })
}

/// Whether its last reading is in the late part of the run.
pub fn is_recent(series: &[Option<u64>]) -> bool {
    series.iter().rposition(Option::is_some).is_some_and(|last| last as f64 > LATE * series.len() as f64)
}

/// Only the readings at which a level has ended a marked fall.
pub fn troughs(series: &[Option<u64>]) -> Vec<Option<u64>> {
    let (readings, mut troughs) = (readings(series), vec![None; series.len()]);
    for run in readings.chunk_by(|a, b| b.1 < a.1) {
        let (top, (at, bottom)) = (run[0].1, run[run.len() - 1]);
        troughs[at as usize] = (bottom <= (1.0 - FALL) * top).then_some(bottom as u64);
    }
    troughs
}

/// Each with the number of its step.
fn readings(series: &[Option<u64>]) -> Vec<(f64, f64)> {
    series.iter().enumerate().filter_map(|(at, level)| Some((at as f64, (*level)? as f64))).collect()
}

/// Whether an estimate that is seldom made keeps up, late in the run, with a level that grows by `rate` bytes a second.
pub fn keeps_up(series: &[Option<u64>], step: Nanos, rate: f64) -> bool {
    let (readings, late_from) = (readings(series), LATE * series.len() as f64);
    let late = &readings[readings.partition_point(|(at, _)| *at <= late_from).saturating_sub(1)..];
    let [(start, _), .., (end, level)] = late else { return false };
    // Its falls show how far it strays.
    let scatter = readings.windows(2).map(|pair| pair[0].1 - pair[1].1).fold(0.0, f64::max);
    if level - readings[0].1 < (4.0 * scatter).max(ESTIMATES_ERROR * level) {
        return false;
    }
    let mean = |half: &[(f64, f64)]| {
        let (at, level) = half.iter().fold((0.0, 0.0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
        (at / half.len() as f64, level / half.len() as f64)
    };
    let (earlier, later) = late.split_at(late.len() / 2);
    let (earlier, later) = (mean(earlier), mean(later));
    // A cache that was full by the late part would have grown for this share of the readings' time.
    let filling = (late_from - start) / (end - start);
    (later.1 - earlier.1) / ((later.0 - earlier.0) * step.seconds()) >= filling.max(KEEPING_UP) * rate
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of a level in MB at each tenth of a second, for ten seconds.
    fn rate(level: impl Fn(f64) -> f64) -> Option<u64> {
        let series: Vec<_> =
            (0..100).map(|step| Some((1e6 * level(f64::from(step) / 10.0)) as u64)).collect();
        steady(&series, Nanos::millis(100)).map(|it| (it.rate / 1e6).round() as u64)
    }

    #[test]
    fn a_leak_is_steady_under_garbage_jumps_and_a_late_start() {
        assert_eq!(rate(|time| 20.0 + 3.0 * time), Some(3));
        assert_eq!(rate(|time| 20.0 + 3.0 * time + 4.0 * ((10.0 * time).round() % 4.0)), Some(3));
        assert_eq!(rate(|time| 3.0 * time + if time > 4.0 { 50.0 } else { 0.0 }), Some(3));
        assert_eq!(rate(|time| 20.0 + 3.0 * (time - 2.0).max(0.0)), Some(3));
    }

    #[test]
    fn three_readings_will_do_if_they_lie_on_a_line() {
        let rate = |readings: &[(usize, u64)]| {
            let mut series = vec![None; 100];
            readings.iter().for_each(|(step, level)| series[*step] = Some(level * 1_000_000));
            steady(&series, Nanos::millis(100)).map(|it| (it.rate / 1e6).round() as u64)
        };
        assert_eq!(rate(&[(10, 12), (45, 19), (90, 28)]), Some(2));
        assert_eq!(rate(&[(10, 12), (90, 28)]), None);
        assert_eq!(rate(&[(10, 12), (45, 26), (90, 28)]), None);
        assert_eq!(rate(&[(10, 12), (45, 13), (90, 28)]), None);
        assert_eq!(rate(&[(10, 12), (15, 13), (20, 14), (90, 28)]), None);
    }

    #[test]
    fn a_leak_keeps_up_with_the_heap_and_a_full_cache_does_not() {
        let keeps_up = |readings: &[(usize, u64)]| {
            let mut series = vec![None; 100];
            readings.iter().for_each(|(step, level)| series[*step] = Some(level * 1_000_000));
            keeps_up(&series, Nanos::millis(100), 3e6)
        };
        assert!(keeps_up(&[(10, 3), (20, 6), (90, 25)]));
        assert!(keeps_up(&[(10, 3), (60, 18), (88, 27), (90, 27)]));
        assert!(keeps_up(&[(10, 2), (40, 6), (70, 11), (80, 12), (90, 14)]));
        assert!(!keeps_up(&[(10, 3), (20, 6), (90, 15)]));
        assert!(!keeps_up(&[(10, 3), (40, 12), (62, 20), (74, 19), (82, 19), (90, 20)]));
        assert!(!keeps_up(&[(10, 200), (30, 190), (50, 205), (68, 195), (90, 225)]));
        assert!(!keeps_up(&[(10, 200), (60, 201), (90, 210)]));
        assert!(!keeps_up(&[(10, 3), (20, 6), (30, 9)]));
        assert!(!keeps_up(&[(90, 3)]) && !keeps_up(&[]));
    }

    #[test]
    fn three_old_collections_show_a_leak_beside_more_garbage() {
        let rate = |leak: u64| {
            let level = |step: u64| 20_000_000 + 100_000 * (leak * step + 8 * (step % 32));
            let series: Vec<_> = (0..100).map(|step| Some(level(step))).collect();
            steady(&troughs(&series), Nanos::millis(100)).map(|it| (it.rate / 1e6).round() as u64)
        };
        assert_eq!([rate(3), rate(0)], [Some(3), None]);
    }

    #[test]
    fn caches_jumps_and_garbage_are_not() {
        for full_at in [2.0, 5.0, 7.0, 8.5] {
            assert_eq!(rate(|time| 10.0 * time.min(full_at)), None, "{full_at}");
        }
        assert_eq!(rate(|time| 100.0 * (1.0 - (-time / 5.0).exp())), None);
        assert_eq!(rate(|time| if time > 8.0 { 90.0 } else { 10.0 }), None);
        for period in [1.0, 3.0, 5.5] {
            assert_eq!(rate(|time| 20.0 + 10.0 * (time % period)), None, "{period}");
        }
    }
}
