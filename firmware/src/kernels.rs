//! INT8 matrix products on the CPU, with INT32 results: any shape, stride and alignment.
//!
//! ```no_run
//! use firstlight_firmware::kernels::{self, Product, Shape};
//! use firstlight_firmware::prelude::*;
//!
//! fn cpu_dot_product(_: &Context<'_>) -> Outcome {
//!     let (shape, mut c) = (Shape { m: 1, n: 1, k: 2 }, [0]);
//!     kernels::best().multiply(Product::dense(shape, &[1, 2], &[3, 4], &mut c)?)?;
//!     ensure!(c == [11], "the product is {c:?}");
//!     Ok(())
//! }
//! ```

mod blocking;
mod pack;
mod scalar;
pub mod tiles;
pub mod trials;

use aarch64_cpu::registers::{ID_AA64ISAR0_EL1, ID_AA64ISAR1_EL1, ID_AA64PFR0_EL1, Readable};
pub use firstlight_gemm::{Operands, Product, Shape};

use crate::outcome::Unsupported;

/// One way to multiply.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    /// Its name, in `[a-z0-9_]`.
    pub name: &'static str,
    /// Whether the core that asks has its instructions.
    pub usable: fn() -> Result<(), Unsupported>,
    /// Computes a product in which no size is 0.
    pub run: fn(Product<'_>),
}

/// Whether a field of an ID register has a value that is `wanted`.
fn feature(field: u64, wanted: fn(u64) -> bool, lack: &'static str) -> Result<(), Unsupported> {
    wanted(field & 0xf).then_some(()).ok_or(Unsupported(lack))
}

/// In general registers alone.
pub const SCALAR: Kernel = Kernel { name: "scalar", usable: || Ok(()), run: scalar::multiply };

/// SMLAL on operands widened to 16 bits. Each product goes straight into a 32-bit sum, so -128 times
/// -128 is exact.
pub const NEON: Kernel = Kernel {
    name: "neon",
    usable: || {
        let lack = "the core has no NEON (ID_AA64PFR0_EL1.AdvSIMD is 0xf)";
        feature(ID_AA64PFR0_EL1.get() >> 20, |simd| simd != 0xf, lack)
    },
    run: blocking::multiply::<tiles::Smlal>,
};

/// SDOT, of FEAT_DotProd.
pub const SDOT: Kernel = Kernel {
    name: "sdot",
    usable: || {
        let lack = "the core has no SDOT (ID_AA64ISAR0_EL1.DP is 0)";
        feature(ID_AA64ISAR0_EL1.get() >> 44, |dp| dp != 0, lack)
    },
    run: blocking::multiply::<tiles::Sdot>,
};

/// SMMLA, of FEAT_I8MM.
pub const SMMLA: Kernel = Kernel {
    name: "smmla",
    usable: || {
        let lack = "the core has no SMMLA (ID_AA64ISAR1_EL1.I8MM is 0)";
        feature(ID_AA64ISAR1_EL1.get() >> 52, |i8mm| i8mm != 0, lack)
    },
    run: blocking::multiply::<tiles::Smmla>,
};

/// From the most instructions for a MAC to the fewest.
pub const LADDER: [Kernel; 4] = [SCALAR, NEON, SDOT, SMMLA];

/// The last of the ladder that this core has.
pub fn best() -> Kernel {
    LADDER.into_iter().rfind(|kernel| (kernel.usable)().is_ok()).unwrap_or(SCALAR)
}

impl Kernel {
    /// Computes the product, unless this core lacks the instructions. It touches only the elements of
    /// the operands. Sums wrap at 32 bits, which takes a K beyond [`Shape::MAX_K`].
    pub fn multiply(&self, product: Product<'_>) -> Result<(), Unsupported> {
        (self.usable)()?;
        match product.shape() {
            Shape { m: 1.., n: 1.., k: 1.. } => (self.run)(product),
            _ => product.by_definition(),
        }
        Ok(())
    }
}
