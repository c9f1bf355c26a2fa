//! What repeated measurements come to.

use crate::Number;

/// The least, the middle and the greatest of some counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "their names say what they are")]
pub struct Summary {
    pub minimum: u64,
    /// Of an even number of counts, the lower of the two in the middle.
    pub median: u64,
    pub maximum: u64,
}

impl Summary {
    /// `None` if there are no counts.
    pub fn of(counts: &[u64]) -> Option<Self> {
        // There are few, and a sort is kilobytes of code.
        let reaches_middle =
            |value: &&u64| 2 * counts.iter().filter(|count| count <= value).count() >= counts.len();
        Some(Self {
            minimum: *counts.iter().min()?,
            median: *counts.iter().filter(reaches_middle).min()?,
            maximum: *counts.iter().max()?,
        })
    }

    /// From the least to the greatest, as a percentage of the median, unless that is 0.
    pub fn spread(&self) -> Option<Number> {
        Number::ratio((self.maximum - self.minimum).saturating_mul(100), self.median, 2)
    }
}

#[cfg(test)]
mod tests {
    use super::Summary;

    #[test]
    fn summaries_worked_by_hand() {
        let odd = Summary::of(&[230, 200, 190, 200, 900]).unwrap();
        assert_eq!(odd, Summary { minimum: 190, median: 200, maximum: 900 });
        assert_eq!(odd.spread().unwrap().to_string(), "355.00");
        assert_eq!(Summary::of(&[4, 1, 3, 2]).unwrap().median, 2);
        assert_eq!(Summary::of(&[5, 3, 9]).unwrap().median, 5);
        assert_eq!(Summary::of(&[0]).unwrap().spread(), None);
        assert_eq!(Summary::of(&[]), None);
    }
}
