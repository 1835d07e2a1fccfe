//! Matches missing bodies with the erasures that come after them.

/// One bit for each entry whose body is missing and not yet accounted for.
#[derive(Default)]
pub(super) struct MissingBodies {
    words: Vec<u64>,
}

impl MissingBodies {
    pub(super) fn insert(&mut self, seq: u64) {
        let word = (seq / 64) as usize;
        self.words.resize(self.words.len().max(word + 1), 0);
        self.words[word] |= 1 << (seq % 64);
    }

    pub(super) fn account_for(&mut self, first: u64, last: u64) {
        for (index, word) in (first / 64..=last / 64).zip(self.words.iter_mut().skip((first / 64) as usize)) {
            let from_first = u64::MAX << first.saturating_sub(index * 64);
            let to_last = u64::MAX >> (index * 64 + 63).saturating_sub(last);
            *word &= !(from_first & to_last);
        }
    }

    pub(super) fn first(&self) -> Option<u64> {
        let (index, word) = (0..).zip(&self.words).find(|(_, word)| **word != 0)?;
        Some(index * 64 + u64::from(word.trailing_zeros()))
    }
}
