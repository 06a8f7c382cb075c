//! Holds a sampled stack against the chain of calls that `Chain.java` reported.

/// A sample is taken somewhere on the way down or up. So its frames must be the chain's, with their lines,
/// as far as they go. Its last may be at another line, and may have called something off the chain.
pub fn matches(stack: &[String], chain: &[String]) -> bool {
    let method = |frame: &String| frame.split(':').next().unwrap().to_owned();
    let same = stack.iter().zip(chain).take_while(|(ours, its)| ours == its).count();
    let last = usize::from(stack.get(same).map(method) == chain.get(same).map(method));
    same > 0 && !stack.iter().skip(same + last).any(|frame| frame.starts_with("Chain."))
}
