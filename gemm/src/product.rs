//! The operands of a product, each with a stride of its own.

use super::Shape;

/// C = A B, on row-major operands that are known to hold the shape. Only [`Product::new`] makes one,
/// so assembly can rely on that.
#[derive(Debug)]
pub struct Product<'a>(Operands<'a>);

/// What a [`Product`] is made of.
#[derive(Debug)]
#[expect(missing_docs, reason = "they are the terms of C = A B")]
pub struct Operands<'a> {
    pub shape: Shape,
    pub a: &'a [i8],
    pub b: &'a [i8],
    pub c: &'a mut [i32],
    /// The elements from one row to the next, in A, B and C.
    pub strides: [usize; 3],
}

/// Why operands make no product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant is")]
pub enum BadOperands {
    #[error("{operand} has {length} elements, too few for its shape and stride")]
    Short { operand: char, length: usize },
    #[error("the rows of C overlap: its stride is {stride}, and it has {columns} columns")]
    Overlap { stride: usize, columns: usize },
}

impl Shape {
    /// The strides of A, B and C without gaps between their rows.
    pub fn dense(self) -> [usize; 3] {
        [self.k, self.n, self.n]
    }

    /// The elements of A, B and C from the first to the last, gaps included.
    pub fn spans(self, [a, b, c]: [usize; 3]) -> [usize; 3] {
        let Self { m, n, k } = self;
        [(m, k, a), (k, n, b), (m, n, c)].map(|(rows, columns, stride)| match rows.min(columns) {
            0 => 0,
            _ => (rows - 1).saturating_mul(stride).saturating_add(columns),
        })
    }
}

impl<'a> Product<'a> {
    /// Any size may be 0. The rows of A and of B may overlap.
    pub fn new(operands: Operands<'a>) -> Result<Self, BadOperands> {
        let Operands { shape, a, b, ref c, strides } = operands;
        let lengths = [('A', a.len()), ('B', b.len()), ('C', c.len())];
        for ((operand, length), span) in lengths.into_iter().zip(shape.spans(strides)) {
            if length < span {
                return Err(BadOperands::Short { operand, length });
            }
        }
        if shape.m > 1 && strides[2] < shape.n {
            return Err(BadOperands::Overlap { stride: strides[2], columns: shape.n });
        }
        Ok(Self(operands))
    }

    /// The same, without gaps between the rows.
    pub fn dense(
        shape: Shape,
        a: &'a [i8],
        b: &'a [i8],
        c: &'a mut [i32],
    ) -> Result<Self, BadOperands> {
        Self::new(Operands { shape, a, b, c, strides: shape.dense() })
    }

    /// Its sizes.
    pub fn shape(&self) -> Shape {
        self.0.shape
    }

    /// Its operands.
    pub fn into_operands(self) -> Operands<'a> {
        self.0
    }

    /// Computes it by the definition. This is what the kernels are compared with.
    pub fn by_definition(self) {
        let Operands { shape: Shape { m, n, k }, a, b, c, strides: [sa, sb, sc] } = self.0;
        for (i, j) in (0..m).flat_map(|i| (0..n).map(move |j| (i, j))) {
            let (mut sum, mut in_b) = (0_i32, j);
            // Without terms, A has no rows.
            for &x in a.get(i.wrapping_mul(sa)..).map_or(&[][..], |row| &row[..k]) {
                sum = sum.wrapping_add(i32::from(x) * i32::from(b[in_b]));
                in_b = in_b.wrapping_add(sb);
            }
            c[i * sc + j] = sum;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHAPE: Shape = Shape { m: 2, n: 2, k: 2 };

    #[test]
    fn a_strided_product_worked_by_hand_leaves_the_gaps_alone() {
        let (a, b, mut c) = ([1, 2, 99, 3, -128], [5, -128], [7; 5]);
        let operands = Operands { shape: SHAPE, a: &a, b: &b, c: &mut c, strides: [3, 0, 3] };
        Product::new(operands).unwrap().by_definition();
        assert_eq!(c, [15, -384, 7, -625, 16000]);
    }

    #[test]
    fn operands_that_do_not_hold_their_shape_are_refused() {
        let refusal = |shape, strides| {
            Product::new(Operands { shape, a: &[0; 4], b: &[0; 5], c: &mut [0; 6], strides }).err()
        };
        assert_eq!(refusal(SHAPE, [2, 3, 4]), None);
        assert_eq!(refusal(SHAPE, [3, 3, 4]), Some(BadOperands::Short { operand: 'A', length: 4 }));
        assert_eq!(
            refusal(SHAPE, [2, usize::MAX, 4]),
            Some(BadOperands::Short { operand: 'B', length: 5 })
        );
        assert_eq!(refusal(SHAPE, [2, 3, 5]), Some(BadOperands::Short { operand: 'C', length: 6 }));
        assert_eq!(refusal(SHAPE, [2, 3, 1]), Some(BadOperands::Overlap { stride: 1, columns: 2 }));
        assert_eq!(refusal(Shape { k: 0, ..SHAPE }, [99, 99, 2]), None);
    }
}
