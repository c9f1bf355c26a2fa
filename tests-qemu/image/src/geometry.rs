//! Tests as a user wrote them for the default NPU, which was the only one.

use alloc::vec::Vec;

use firstlight_compiler::{Convolution, Operator, Output};
use firstlight_firmware::drivers::npu::{NPU, Npu};
use firstlight_firmware::prelude::*;
use firstlight_hsi::assembler::assemble_checked;

register_test!(Test::new("ext.geometry.compiled", compiled).on(&[NPU]).needs(&["npu.dma"]));

fn compiled(t: &Context<'_>) -> Outcome {
    let (a, b, mut c) = (t.buffer_of(&[3_i8, 4])?, t.buffer_of(&[2_i8, 5])?, t.buffer::<i32>(1)?);
    let program = Operator::Convolution(Convolution::product(1, 1, 2, Output::Sums)).compile()?;
    t.engine_as::<Npu>()?.run(&program, [a.lend_input(), b.lend_input(), c.lend_output()])?;
    ensure!(*c == [26], "the product is {}", c[0]);
    Ok(())
}

register_test!(Test::new("ext.geometry.assembled", assembled).on(&[NPU]).needs(&["npu.dma"]));

fn assembled(t: &Context<'_>) -> Outcome {
    const COPY: &str = "
        load  region=0 sram=0 bytes=4
        load  region=0 sram=0x40000 bytes=4 signal=1
        store region=1 sram=0x40000 bytes=4 wait=1";
    let program = assemble_checked(COPY, &[]).collect::<Result<Vec<_>, _>>()?;
    let (input, mut output) = (t.buffer_of(b"ping")?, t.buffer::<u8>(4)?);
    t.engine_as::<Npu>()?.start(&program, [input.lend_input(), output.lend_output()])?.wait()?;
    ensure!(*output == *b"ping", "the copy is {:?}", &*output);
    Ok(())
}
