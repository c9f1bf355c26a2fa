use proptest::prelude::*;

use super::Array;

fn npy(kind: &str, shape: &str, bytes: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {kind}, 'fortran_order': False, 'shape': {shape}, }}\n");
    let length = u16::try_from(header.len()).unwrap().to_le_bytes();
    [b"\x93NUMPY\x01\x00", &length[..], header.as_bytes(), bytes].concat()
}

/// A file's type, its shapes and its elements.
type Contents = (String, Vec<Vec<u64>>, Vec<u8>);

fn read(file: &[u8]) -> Result<Contents, String> {
    let array = Array::read(file, 1 << 20).map_err(|why| format!("{why:#}"))?;
    Ok((array.dtype(), array.shapes, array.bytes))
}

#[test]
fn every_spelling_of_a_header_that_numpy_reads_gives_the_same_array() {
    for shape in ["(1, 2)", "(1L, 2L)", "(1,2,)"] {
        for kind in ["'|i1'", "'i1'", "'=i1'", "'<i1'", "'>i1'", "\"i1\"", "'b'", "'int8'"] {
            let wanted = ("int8".into(), vec![vec![1, 2]], vec![3, 4]);
            assert_eq!(read(&npy(kind, shape, &[3, 4])), Ok(wanted), "{kind} {shape}");
        }
    }
    for (kind, bytes) in [("'=i4'", [1, 2, 3, 4]), ("'i4'", [1, 2, 3, 4]), ("'>i4'", [4, 3, 2, 1])]
    {
        assert_eq!(read(&npy(kind, "()", &bytes)).unwrap().2, [1, 2, 3, 4]);
    }
    assert!(read(&npy("'|b1'", "(1,)", &[1])).unwrap_err().contains("neither integer nor float"));
}

#[test]
fn whatever_follows_an_array_is_more_of_them_or_is_refused() {
    let (first, second) = (npy("'|i1'", "(2,)", &[1, 2]), npy("'i1'", "(1,)", &[3]));
    let wanted = ("int8".into(), vec![vec![2], vec![2], vec![1]], vec![1, 2, 1, 2, 3]);
    assert_eq!(read(&[&first[..], &first, &second].concat()), Ok(wanted));
    for (rest, says) in [
        (vec![9], "there are more bytes after its array 1"),
        (second[..second.len() - 1].into(), "it is cut short"),
        (npy("'|u1'", "(1,)", &[3]), "its first array is int8, and a later one is uint8"),
        (npy("'|i1'", "(1048575,)", &[]), "more than 1 MiB"),
    ] {
        let error = read(&[&first[..], &rest].concat()).unwrap_err();
        assert!(error.contains(says), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1000))]

    #[test]
    fn a_damaged_file_is_refused_or_has_as_many_bytes_as_its_shapes_say(
        edits in prop::collection::vec(
            (any::<prop::sample::Index>(), prop_oneof![prop::sample::select(&b"0128L'(),<>fiu"[..]), any::<u8>()]),
            1..4,
        )
    ) {
        let mut file = npy("'<i2'", "(2, 3)", &[7; 12]).repeat(2);
        for (at, byte) in edits {
            *at.get_mut(&mut file) = byte;
        }
        if let Ok(array) = Array::read(&file[..], 1 << 20) {
            prop_assert_eq!(array.bytes.len() as u64, array.count() * array.kind.size_field());
        }
    }
}
