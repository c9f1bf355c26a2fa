//! The model on a host of the tests' own.

use std::collections::BTreeMap;
use std::ops::Range;

use firstlight_emulator::rk3588::{NPU, Rk3588, Trouble};
use firstlight_emulator::{BusError, Host};
use firstlight_gemm::{Shape, operands, scalar};
use firstlight_rk3588_task::{self as task, Addresses, Kind};

pub const CRU: u64 = 0xfd7c_0000;
pub const PMU: u64 = 0xfd8d_8000;
/// The model with everything switched on.
pub const ALL_ON: &str = "seed=1 coherent";
pub const COMMANDS: u32 = 0x1000;
pub const BUFFERS: Addresses = Addresses { input: 0x1_0000, weights: 0x8_0000, output: 0x10_0000 };

pub struct Machine {
    pub now: u64,
    /// From address 0.
    pub ram: Vec<u8>,
}

impl Machine {
    fn bytes(&mut self, address: u64, length: usize) -> Result<&mut [u8], BusError> {
        let start = usize::try_from(address).unwrap();
        self.ram.get_mut(start..start + length).ok_or(BusError)
    }
}

impl Host for Machine {
    fn now(&self) -> u64 {
        self.now
    }

    fn set_deadline(&mut self, _: Option<u64>) {}

    fn set_irq(&mut self, _: u32, _: bool) {}

    fn set_trapped(&mut self, _: Range<u64>, _: bool) {}

    fn dma_read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), BusError> {
        self.bytes(address, bytes.len()).map(|ram| bytes.copy_from_slice(ram))
    }

    fn dma_write(&mut self, address: u64, bytes: &[u8]) -> Result<(), BusError> {
        self.bytes(address, bytes.len()).map(|ram| ram.copy_from_slice(bytes))
    }
}

pub struct Bench {
    pub chip: Rk3588,
    pub machine: Machine,
}

/// The values that a list of commands leaves in the registers of CNA, CORE and the DPU.
pub fn registers(commands: &[u64]) -> BTreeMap<u64, u64> {
    let writes = commands.iter().map(|command| (command & 0xffff, command >> 16 & 0xffff_ffff));
    writes.filter(|&(register, _)| register >= 0x1000).collect()
}

/// Changes the value that the commands give a register.
pub fn set(commands: &mut [u64], register: u64, value: u64) {
    for command in commands.iter_mut().filter(|command| **command & 0xffff == register) {
        *command = *command & 0xffff_0000_0000_ffff | value << 16;
    }
}

pub fn our_commands(shape: Shape) -> Vec<u64> {
    task::commands(shape, BUFFERS, Kind::Product)
}

impl Bench {
    pub fn new(options: &str) -> Self {
        Self {
            chip: Rk3588::new(options).unwrap(),
            machine: Machine { now: 0, ram: vec![0; 2 << 20] },
        }
    }

    pub fn read(&mut self, address: u64) -> Result<u32, Trouble> {
        self.chip.access(&mut self.machine, address, 4, None)
    }

    pub fn write(&mut self, address: u64, value: u32) -> Result<(), Trouble> {
        self.chip.access(&mut self.machine, address, 4, Some(value)).map(drop)
    }

    /// Starts `tasks` tasks on core 0 as Linux does, and returns whether they have ended after 500 ms.
    pub fn run(&mut self, address: u32, commands: u32, tasks: u32) -> Result<bool, Trouble> {
        for (offset, value) in [
            (0x10, 1),
            (0x1004, 0xe),
            (0x3004, 0xe),
            (0x10, address),
            (0x14, commands.div_ceil(2) - 1),
            (0x20, 0x300),
            (0x24, 0x300),
            (0x30, 0x7000 | tasks),
            (0x34, 0),
            (0x08, 1),
        ] {
            self.write(NPU + offset, value)?;
        }
        self.machine.now += 500_000_000;
        Ok(self.read(NPU + 0x2c)? & 0x300 != 0)
    }

    pub fn put(&mut self, address: u32, bytes: impl IntoIterator<Item = u8>) {
        self.machine.ram[address as usize..]
            .iter_mut()
            .zip(bytes)
            .for_each(|(to, from)| *to = from);
    }

    /// Puts seeded operands and these commands in memory, and returns the product that they should give.
    pub fn prepare(&mut self, shape: Shape, commands: &[u64]) -> Vec<i32> {
        let [a, b] = [(1, shape.m), (2, shape.n)]
            .map(|(seed, side)| Vec::from_iter(operands(seed).take(side * shape.k)));
        let (mut input, mut weights, mut c) = (a.clone(), b.clone(), vec![0; shape.m * shape.n]);
        task::pack_input(shape, &a, &mut input);
        task::pack_weights(shape, &b, &mut weights);
        self.put(BUFFERS.input, input.into_iter().map(i8::cast_unsigned));
        self.put(BUFFERS.weights, weights.into_iter().map(i8::cast_unsigned));
        self.put(COMMANDS, commands.iter().flat_map(|command| command.to_le_bytes()));
        scalar(shape, &a, &b, &mut c);
        c
    }

    pub fn product(&self, shape: Shape) -> Vec<i32> {
        let words = self.machine.ram[BUFFERS.output as usize..].as_chunks().0;
        let output =
            Vec::from_iter(words[..shape.m * shape.n].iter().map(|&word| i32::from_le_bytes(word)));
        let mut c = output.clone();
        task::unpack_output(shape, &output, &mut c);
        c
    }

    /// Which of the results are wrong, as rows and columns. `None` if the job never ends.
    pub fn multiply(
        &mut self,
        shape: Shape,
        commands: &[u64],
    ) -> Result<Option<Vec<(usize, usize)>>, Trouble> {
        let expected = self.prepare(shape, commands);
        let has_ended = self.run(COMMANDS, commands.len().try_into().unwrap(), 1)?;
        let found = self.product(shape);
        let wrong = (0..found.len()).filter(|&at| found[at] != expected[at]);
        Ok(has_ended.then(|| wrong.map(|at| (at / shape.n, at % shape.n)).collect()))
    }
}
