//! Kernels with the mistakes that real ones have had, and the count of one inner loop.

use alloc::vec;
use core::arch::naked_asm;
use core::hint::black_box;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use firstlight_firmware::kernels::tiles::{Block, Smmla, Tile};
use firstlight_firmware::kernels::{self, Kernel, Operands, Product, Shape, trials};
use firstlight_firmware::pmu::Pmu;
use firstlight_firmware::prelude::*;
use firstlight_firmware::stages::matmul::sustained::{self, Load};
use firstlight_firmware::time::Duration;

const fn planted(run: fn(Product<'_>)) -> Kernel {
    Kernel { name: "planted", usable: || Ok(()), run }
}

fn rightly(operands: Operands<'_>) {
    kernels::best().multiply(Product::new(operands).unwrap()).unwrap();
}

macro_rules! wrong_kernel {
    ($name:literal, |$operands:ident| $body:expr) => {
        register_test!(Test::new(concat!("ext.kernel.wrong.", $name), |_| {
            trials::all(&planted(|product| {
                let $operands = product.into_operands();
                $body
            }))
        }));
    };
}

fn touch<T: Copy>(at: *const T) {
    // SAFETY: the trials lie in whole pages, so it either reads one of those or faults.
    unsafe { at.read_volatile() };
}

wrong_kernel!("after_a", |it| {
    touch(it.a.as_ptr_range().end);
    rightly(it)
});

wrong_kernel!("before_b", |it| {
    touch(it.b.as_ptr().wrapping_sub(1));
    rightly(it)
});

wrong_kernel!("after_c", |it| {
    touch(it.c.as_ptr_range().end);
    rightly(it)
});

wrong_kernel!("gaps", |it| {
    it.c.fill(0);
    rightly(it)
});

wrong_kernel!("stride", |it| {
    let [_, b, c] = it.strides;
    rightly(Operands { strides: [it.strides[0].min(it.shape.k), b, c], ..it })
});

wrong_kernel!("alignment", |it| {
    // SAFETY: rounding down stays in the page.
    let a =
        unsafe { core::slice::from_raw_parts(it.a.as_ptr().map_addr(|at| at & !1), it.a.len()) };
    rightly(Operands { a, ..it })
});

// As SMULL, SMLAL and SADALP do, it adds two products in 16 bits.
wrong_kernel!("pairs", |it| {
    let Operands { shape: Shape { m, n, k }, a, b, c, strides: [sa, sb, sc] } = it;
    for (i, j) in (0..m).flat_map(|i| (0..n).map(move |j| (i, j))) {
        let term =
            |p: usize| if p < k { i16::from(a[i * sa + p]) * i16::from(b[p * sb + j]) } else { 0 };
        c[i * sc + j] =
            (0..k).step_by(2).map(|p| i32::from(term(p).wrapping_add(term(p + 1)))).sum();
    }
});

register_test!(Test::new("ext.kernel.wrong.zz_right", |_| trials::all(&kernels::best())));

/// Flips a bit in the fifth product of core 1.
const FLAKY: Kernel = planted(|product| {
    static PRODUCTS: AtomicU32 = AtomicU32::new(0);
    let it = product.into_operands();
    rightly(Operands { c: &mut *it.c, ..it });
    if firstlight_boot::this_core::affinity() == 1 && PRODUCTS.fetch_add(1, Relaxed) == 4 {
        it.c[3] ^= 0x100;
    }
});

register_test!(Test::new("ext.kernel.flaky", |t| {
    let shape = Shape { m: 2, n: 2, k: 2 };
    let load =
        Load { kernels: &[FLAKY], shape, a: vec![2; 4], b: vec![3; 4], expected: vec![12; 4] };
    sustained::run(t, load, Duration::from_millis(1))
}));

type Multiply = unsafe extern "C" fn(*const Block<i8>, *const Block<i8>, usize, *mut i32, usize);

#[unsafe(naked)]
extern "C" fn only_returns(
    _: *const Block<i8>,
    _: *const Block<i8>,
    _: usize,
    _: *mut i32,
    _: usize,
) {
    naked_asm!("ret")
}

register_test!(Test::new("ext.kernel.tile", |t| {
    let (pmu, panel, mut c) = (Pmu::detect()?, vec![[1; 64]; 384 / 8], [0; 64]);
    let mut counts = vec![];
    for multiply in black_box(vec![Smmla::multiply as Multiply, only_returns]) {
        // SAFETY: the panel has that many blocks, and `c` is 8 rows of 32 bytes.
        let call =
            || unsafe { multiply(panel.as_ptr(), panel.as_ptr(), panel.len(), c.as_mut_ptr(), 32) };
        counts.push(pmu.measure(call).1.instructions()?);
    }
    ensure!(c == [384; 64], "the tile is wrong");
    t.metric("instructions", counts[0] - counts[1] + 1, "");
    Ok(())
}));
