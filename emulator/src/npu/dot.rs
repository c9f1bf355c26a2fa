//! The inner loop of the matrix engine, with the widest vectors that the host turns out to have.

/// For each row of `a`, its dot product with each row of `b`. Every row has `depth` elements.
pub(super) fn all_pairs(a: &[i16], b: &[i16], depth: usize) -> Vec<i32> {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2(a: &[i16], b: &[i16], depth: usize) -> Vec<i32> {
            portable(a, b, depth)
        }
        #[expect(unsafe_code, reason = "the feature is chosen at run time")]
        // SAFETY: the host has AVX2.
        return unsafe { with_avx2(a, b, depth) };
    }
    portable(a, b, depth)
}

/// The compiler turns this sum into multiply-and-add-pairs instructions.
#[inline(always)]
fn portable(a: &[i16], b: &[i16], depth: usize) -> Vec<i32> {
    let mut sums = Vec::with_capacity(a.len() / depth * (b.len() / depth));
    for row in a.chunks_exact(depth) {
        for column in b.chunks_exact(depth) {
            let mut sum = 0_i32;
            for (&a, &b) in row.iter().zip(column) {
                sum = sum.wrapping_add(i32::from(a) * i32::from(b));
            }
            sums.push(sum);
        }
    }
    sums
}
