//! INT8 matrix products on the CPU. Each takes dense row-major operands, and gives INT32 results.

mod neon;

pub use firstlight_logic::gemm::scalar;
pub use neon::neon;
