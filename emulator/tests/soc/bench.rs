//! Testbenches at each point of bring-up, from the options of `--soc`.

use firstlight_emulator::testbench::Testbench;

pub fn at_power_on(options: &str) -> Testbench {
    Testbench::new(options.parse().unwrap()).unwrap()
}

pub fn with_supplies(options: &str) -> Testbench {
    let mut bench = at_power_on(options);
    bench.start_supplies();
    bench
}

/// With the block of this ID running.
pub fn running(options: &str, id: usize) -> Testbench {
    let mut bench = with_supplies(options);
    bench.start_block(id);
    bench
}
