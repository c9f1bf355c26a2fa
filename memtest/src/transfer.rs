//! Says what a DMA engine did to a transfer, from the bytes that arrived.

/// How a transfer went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    /// The bytes of each group of this size are reversed.
    #[error("swaps the bytes in each group of {0}")]
    Swapped(usize),
    /// Nothing arrived.
    #[error("moved nothing")]
    Nothing,
    /// This many bytes at the end did not arrive.
    #[error("drops its last burst: the final {0} bytes did not arrive")]
    Short(usize),
    /// This many bytes did not arrive, from this one on.
    #[error("left out {0} bytes, from byte {1} on")]
    Gaps(usize, usize),
    /// Anything else.
    #[error("changed {wrong} bytes, the first at byte {first}: sent {sent:#04x}, got {got:#04x}")]
    #[expect(missing_docs, reason = "the message says what they are")]
    Changed { wrong: usize, first: usize, sent: u8, got: u8 },
}

/// Whether `got` differs from `sent`, and only by holding `mark`.
pub fn differs_only_by(mark: u8, sent: &[u8], got: &[u8]) -> bool {
    sent != got && sent.iter().zip(got).all(|(sent, got)| sent == got || *got == mark)
}

/// Compares what was sent with what is now where `poison` was. No byte that was sent is the poison.
pub fn compare(sent: &[u8], got: &[u8], poison: u8) -> Result<(), Damage> {
    assert_eq!(sent.len(), got.len());
    if sent == got {
        return Ok(());
    }
    let first = sent.iter().zip(got).take_while(|(sent, got)| sent == got).count();
    let wrong = sent.iter().zip(got).filter(|(sent, got)| sent != got).count();
    let is_swapped = |&group: &usize| {
        let mut groups = sent.chunks(group).zip(got.chunks(group));
        groups.all(|(sent, got)| sent.iter().eq(got.iter().rev()))
    };
    Err(match [2, 4, 8, 16].into_iter().find(is_swapped) {
        Some(group) => Damage::Swapped(group),
        None if !differs_only_by(poison, sent, got) => {
            Damage::Changed { wrong, first, sent: sent[first], got: got[first] }
        }
        None if wrong == sent.len() => Damage::Nothing,
        None if first + wrong == sent.len() => Damage::Short(wrong),
        None => Damage::Gaps(wrong, first),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_damage_is_told_from_the_others() {
        let damage = |got: [u8; 4]| compare(&[1, 2, 3, 4], &got, 9).err();
        assert_eq!(damage([1, 2, 3, 4]), None);
        assert_eq!(damage([2, 1, 4, 3]), Some(Damage::Swapped(2)));
        assert_eq!(damage([4, 3, 2, 1]), Some(Damage::Swapped(4)));
        assert_eq!(damage([9; 4]), Some(Damage::Nothing));
        assert_eq!(damage([1, 2, 9, 9]), Some(Damage::Short(2)));
        assert_eq!(damage([1, 9, 3, 9]), Some(Damage::Gaps(2, 1)));
        assert_eq!(
            damage([1, 7, 3, 9]),
            Some(Damage::Changed { wrong: 2, first: 1, sent: 2, got: 7 })
        );
    }
}
