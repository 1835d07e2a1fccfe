//! Which entries a full table forgets.

/// With more than `most` times of last use, the latest of those to forget, so that `kept` stay.
pub(crate) fn cutoff<T: Ord + Copy>(
    times: impl ExactSizeIterator<Item = T>,
    most: usize,
    kept: usize,
) -> Option<T> {
    let count = Some(times.len()).filter(|count| *count > most)?;
    Some(*times.collect::<Vec<_>>().select_nth_unstable(count - kept - 1).1)
}
