//! Causes in the results of products, operators and models.

use core::fmt::Display;

use super::Describe;

choices! {
    /// Which operands of a product.
    Operand { A a "A", B b "B", Both both "both operands", }
    /// What else would explain one wrong result.
    Alternative { Memory memory ", or the memory that holds its result", }
    /// How the vector unit rounds.
    Rounding {
        Once once "once where it should round twice",
        Twice twice "twice where it should round once",
        Down down "down",
        Other other "wrongly",
    }
}

built_in! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    MacCell (mac_array, bad_cell) { "MAC row " {mac_row: usize} ", column " {mac_column: usize} {or: Option<Alternative>} }
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    InMacCell { {cell: MacCell} ": " }
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    WrongResults (product, wrong) {
        {wrong: usize} " of " {total: usize} " results wrong, first C[" {row: usize} "][" {column: usize}
        "]: expected " {expected: i32} " (" {expected_hex: u32 as hex} "), got " {got: i32} " (" {got_hex: u32 as hex} ")"
    }
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    Mismatch { {mac: Option<InMacCell>} {results: WrongResults} }
    UnsignedOperand (mac_array, unsigned_operand) {
        "the array takes " {operand: Operand} " as unsigned: " {mismatch: Mismatch}
    }
    SymmetricOperands (mac_array, symmetric_operands) { "the array takes -128 for -127: " {mismatch: Mismatch} }
    IgnoresTranspose (mac_array, ignores_transpose) { "the array ignores transposition: " {mismatch: Mismatch} }
    SwapsImmediate (mac_array, swaps_immediate) { "the bytes of the immediate are swapped: " {mismatch: Mismatch} }
    SumsWrap (mac_array, wraps) { "the sums wrap where they should saturate: " {mismatch: Mismatch} }
    NarrowAccumulators (mac_array, narrow_accumulators) {
        "with sums of " {terms: u16} " extreme products, so the accumulators may be too narrow: " {mismatch: Mismatch}
    }
    SumsSaturate (mac_array, saturates) { "the sums saturate where they should wrap: " {mismatch: Mismatch} }
    WrongOverflow (mac_array, wrong_overflow) {
        "with sums at and past the limits of " {bits: u32} " bits: " {mismatch: Mismatch}
    }
    MacRow (mac_array, bad_row) { "every MAC in row " {mac_row: usize} " is wrong" }
    MacColumn (mac_array, bad_column) { "every MAC in column " {mac_column: usize} " is wrong" }
    WrongMultiplication (mac_array, wrong_multiplication) {
        {a: i8} " times " {b: i8} " gives " {got: i32} "; " {wrong: usize} " of the 65536 pairs of operands are wrong"
    }
    WithShape<'a> { "in a product " {shape: &'a dyn Display} ": " {cause: &'a dyn Describe} }
    WritesInput (dma, writes_input) { "the accelerator wrote to " {operand: Operand} ", which it may only read" }
    FailsWithAddressBit<'a> (dma, loses_address_bit) {
        "a job fails once bit " {bit: u32} " of its buffers' addresses changes, at " {address: u64 as hex} ": "
        {reason: &'a dyn Display as prose}
    }
    FailsAtAddress<'a> (dma, out_of_reach) {
        "a job fails with its buffers at " {address: u64 as hex} ", which the device tree says that it reaches: "
        {reason: &'a dyn Display as prose}
    }
    RaisedWhileIdle (interrupt, stuck) { "INTID " {intid: u32} " is still raised after the driver has cleared it" }
    NotTaken (interrupt, not_taken) { "job " {job: u32} " ended, and the core never took INTID " {intid: u32} }
    WrongUnderLoad (accelerator, wrong_under_load) {
        "under load, product " {product: u64} " is wrong: " {mismatch: Mismatch}
    }
    BadCapabilities<'a> (accelerator, bad_capabilities) {
        "the driver's capabilities allow no job: " {reason: &'a str as prose}
    }
    ProductCrc<'a> (product, wrong_crc) {
        "the product " {shape: &'a dyn Display as prose} " has the CRC " {crc: u32 as hex8} ", and NumPy's has "
        {expected: u32 as hex8}
    }
    ScalarWrong (cpu_kernel, wrong_scalar) { "the product by definition is not NumPy's" }
    KernelWrong<'a> (cpu_kernel, wrong) { {operands: &'a dyn Display as prose} ": " {mismatch: Mismatch} }
    KernelWrongUnderLoad<'a> (cpu_kernel, wrong_under_load) {
        "core " {core: usize} ": " {wrong_products: u64} " of " {products: u64} " products wrong; product "
        {product: u64} ", by " {kernel: &'a str} ": " {mismatch: Mismatch}
    }

    WrongValues {
        {wrong: usize} " of " {total: usize} " results wrong, first at " {first: usize} ": expected " {expected: i8}
        ", got " {got: i8}
    }
    WrongRounding (vector_unit, wrong_rounding) { "the vector unit rounds " {rounds: Rounding} ": " {values: WrongValues} }
    ZeroPointWraps (vector_unit, zero_point_wraps) {
        "the vector unit wraps where it should saturate, as it adds the zero point: " {values: WrongValues}
    }
    WrongRequant (vector_unit, wrong) { "the vector unit requantises wrongly: " {values: WrongValues} }

    OperatorCrc (operator, wrong_crc) {
        "the result has the CRC " {crc: u32 as hex8} ", and NumPy's has " {expected: u32 as hex8}
    }
    OperatorSlow (operator, slow) { "it took " {cycles: u64} " cycles, and may take " {budget: u64} }
    RequestLost (npu_queue, lost_request) { "the queue lost a request" }
    WrongTurn (npu_queue, wrong_order) { "client " {client: usize} " ran in the turn of client " {expected: usize} }
    InputWritable (npu_checks, input_writable) { "client " {client: usize} " could store to its input" }
    BadBundle<'a> (bundle, unusable) { {reason: &'a dyn Display as prose} }
    RegionDiffers<'a> (program, wrong_result) {
        "region " {region: usize} " has " {got: &'a dyn Display} " at " {position: &'a dyn Display} ", expected "
        {expected: &'a dyn Display} "; " {wrong: usize} " of its " {total: usize} " values differ"
    }
    InLayer<'a> { "layer " {layer: usize} " (" {operator: &'a dyn Display} "): " {cause: &'a dyn Describe} }
    LayerDiffers<'a> (model, wrong_layer) {
        "layer " {layer: usize} " (" {operator: &'a dyn Display} " '" {name: &'a dyn Display}
        "') is the first that differs: input " {input: usize} " has " {got: &'a dyn Display} " at "
        {position: &'a dyn Display} ", expected " {expected: &'a dyn Display} "; " {wrong: usize} " of its "
        {total: usize} " values differ, by up to " {largest: &'a dyn Display}
    }
    OutputCrc (model, wrong_output) {
        "output " {output: usize} " differs: its CRC-32 is " {crc: u32 as hex8} ", expected " {expected: u32 as hex8}
        "; give fewer inputs at a time to find the value and the layer"
    }
    LowCosine<'a> (model, low_cosine) {
        "output " {output: usize} " has a cosine of " {cosine: &'a dyn Display} " to the float reference, below "
        {min: &'a dyn Display}
    }
    NoCosine (model, all_zeros) {
        "output " {output: usize}
        " has no cosine to the float reference: one of the two is all zeros, and the other is not"
    }
    LowTop1<'a> (model, low_top1) {
        "top-1 is " {percent: &'a dyn Display} " %, more than 1 point below the float reference's "
        {reference: &'a dyn Display} " %"
    }
}
