//! Written by scripts/vectors.py. The results are NumPy's.

use crate::*;
use crate::cases::Case;

const fn axis(size: u32, taps: u32, stride: u32, dilation: u32, padding: [u32; 2]) -> Axis {
    Axis { size, taps, stride, dilation, padding }
}

pub const GEMM_QKV: Case = Case { operator: Operator::Convolution(Convolution { y: axis(1, 1, 1, 1, [0, 0]), x: axis(512, 1, 1, 1, [0, 0]), channels: 768, pad: -19, kind: Kind::Dense(2304), output: Output::Int8 { zero: -10, min: -128, max: 127, single: false } }), seed: 1, exponent: -11, crc: 0x07ac3873 };

pub const CONV3X3: Case = Case { operator: Operator::Convolution(Convolution { y: axis(64, 3, 1, 1, [1, 1]), x: axis(64, 3, 1, 1, [1, 1]), channels: 64, pad: -18, kind: Kind::Dense(64), output: Output::Int8 { zero: -9, min: -9, max: 127, single: false } }), seed: 2, exponent: -11, crc: 0xe6f2c3d6 };

pub const DEPTHWISE: Case = Case { operator: Operator::Convolution(Convolution { y: axis(27, 3, 2, 1, [1, 1]), x: axis(27, 3, 2, 1, [1, 1]), channels: 40, pad: -17, kind: Kind::Depthwise(2), output: Output::Int8 { zero: -8, min: -8, max: 127, single: false } }), seed: 3, exponent: -8, crc: 0xd1b66388 };

pub const MAX_POOL: Case = Case { operator: Operator::Pool(Pool { y: axis(27, 3, 2, 1, [1, 1]), x: axis(27, 3, 2, 1, [1, 1]), channels: 64, average: false, limits: [-120, 126] }), seed: 4, exponent: 0, crc: 0x6c1ed7ac };

pub const AVERAGE_POOL: Case = Case { operator: Operator::Pool(Pool { y: axis(27, 3, 2, 1, [1, 1]), x: axis(27, 3, 2, 1, [1, 1]), channels: 64, average: true, limits: [-120, 126] }), seed: 5, exponent: 0, crc: 0x18ce21bb };

pub const ADD: Case = Case { operator: Operator::Add(Add { count: 4194304, scales: [Scale { zero: -9, multiplier: 1073741824, exponent: 0 }, Scale { zero: 7, multiplier: 1500000006, exponent: -1 }, Scale { zero: -3, multiplier: 1300000000, exponent: -19 }], limits: [-128, 127] }), seed: 6, exponent: 0, crc: 0x3cf14c22 };

pub const LOOKUP: Case = Case { operator: Operator::Lookup(100000), seed: 7, exponent: 0, crc: 0xa8a0cc32 };

pub const TO_BLOCKS: Case = Case { operator: Operator::Layout(Layout { places: 65536, channels: 64, to_blocks: true, pad: -9 }), seed: 8, exponent: 0, crc: 0xd3f889c7 };

pub const FROM_BLOCKS: Case = Case { operator: Operator::Layout(Layout { places: 65536, channels: 64, to_blocks: false, pad: -9 }), seed: 9, exponent: 0, crc: 0x963b76fa };

pub const SMALL: Case = Case { operator: Operator::Convolution(Convolution { y: axis(1, 1, 1, 1, [0, 0]), x: axis(20, 1, 1, 1, [0, 0]), channels: 40, pad: -10, kind: Kind::Dense(24), output: Output::Int8 { zero: -1, min: -1, max: 127, single: false } }), seed: 10, exponent: -9, crc: 0x67f4f9b0 };

pub const SMALL_SUMS: Case = Case { operator: Operator::Convolution(Convolution { y: axis(1, 1, 1, 1, [0, 0]), x: axis(20, 1, 1, 1, [0, 0]), channels: 40, pad: -9, kind: Kind::Dense(24), output: Output::Sums }), seed: 11, exponent: -9, crc: 0x0a93061c };
