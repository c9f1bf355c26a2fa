//! Which of the host's vector instructions do the NPU's arithmetic. Each choice gives the same results.

/// A set of vector instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Simd {
    /// 512 bits, with dot products of bytes.
    Avx512Vnni,
    /// 256 bits, with dot products of bytes.
    AvxVnni,
    /// 256 bits, with dot products of 16-bit pairs.
    Avx2,
    /// Whatever the compiler makes of plain loops.
    Portable,
}

impl Simd {
    /// The fastest that this host has, which is the one that the emulator uses.
    pub fn best() -> Self {
        Self::available().next().unwrap_or(Self::Portable)
    }

    /// Its name, for people.
    pub fn name(self) -> &'static str {
        match self {
            Self::Avx512Vnni => "AVX-512 VNNI",
            Self::AvxVnni => "AVX-VNNI",
            Self::Avx2 => "AVX2",
            Self::Portable => "portable",
        }
    }

    pub(crate) fn available() -> impl Iterator<Item = Self> {
        let all = [Self::Avx512Vnni, Self::AvxVnni, Self::Avx2, Self::Portable];
        all.into_iter().filter(|simd| simd.is_available())
    }

    pub(crate) fn is_available(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        macro_rules! has {
            ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
        }
        #[cfg(not(target_arch = "x86_64"))]
        macro_rules! has {
            ($($feature:tt),*) => {
                false
            };
        }
        match self {
            Self::Avx512Vnni => has!("avx512bw", "avx512dq", "avx512vl", "avx512vnni"),
            Self::AvxVnni => has!("avx2", "avxvnni"),
            Self::Avx2 => has!("avx2"),
            Self::Portable => true,
        }
    }

    /// Runs plain loops, which the compiler vectorises for this set if `work` is always inlined.
    #[cfg_attr(target_arch = "x86_64", expect(unsafe_code, reason = "chosen at run time"))]
    pub(crate) fn run<T>(self, work: impl FnOnce() -> T) -> T {
        #[cfg(target_arch = "x86_64")]
        if self != Self::Portable && self.is_available() {
            #[target_feature(enable = "avx512bw,avx512dq,avx512vl")]
            fn with_avx512<T>(work: impl FnOnce() -> T) -> T {
                work()
            }
            #[target_feature(enable = "avx2")]
            fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
                work()
            }
            // SAFETY: `is_available` has found each feature that the function enables.
            return unsafe {
                if self == Self::Avx512Vnni { with_avx512(work) } else { with_avx2(work) }
            };
        }
        work()
    }
}
