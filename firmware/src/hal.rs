//! The narrow traits through which stages reach hardware, and how a driver offers one.

use alloc::boxed::Box;
use core::any::Any;
use core::ops::Range;

use firstlight_boot::mmu::{self, Kind};
pub use firstlight_logic::gemm::Shape;
pub use firstlight_logic::memtest::Pins;
use firstlight_platform::Board;
pub use firstlight_platform::{Device, Interrupt};

use crate::cpu_range;
use crate::dma::Loan;
use crate::memory::Window;

/// What a driver returns. Its error ends up in the log, so it should say what was read.
pub type Result<T> = core::result::Result<T, Box<dyn core::error::Error>>;

/// A UART's transmitter. No method may wait.
pub trait Console: Send + Sync {
    /// Whether it can take another byte.
    fn has_room(&self) -> bool;
    /// Gives it a byte.
    fn send(&self, byte: u8);
    /// Whether every byte has left the pin.
    fn is_idle(&self) -> bool;
}

/// A supply rail.
#[derive(Clone, Copy, Debug)]
pub struct Rail {
    /// Its name, in `[a-z0-9_]`.
    pub name: &'static str,
    /// What it should carry.
    pub millivolts: u32,
}

/// A power controller. A domain's ID is the cell that follows its phandle in `power-domains`.
pub trait Power: Any {
    /// Its rails, in the order that they have to come up.
    fn rails(&self) -> &[Rail];
    /// Switches a rail on, and waits until it is good.
    fn enable_rail(&mut self, rail: usize) -> Result<()>;
    /// Measures a rail.
    fn millivolts(&mut self, rail: usize) -> Result<u32>;
    /// Powers a domain, and waits until it has settled. One that is on stays as it is.
    fn power_domain(&mut self, domain: usize) -> Result<()>;
    /// Takes a powered and clocked domain out of isolation, and then out of reset.
    fn release_domain(&mut self, domain: usize) -> Result<()>;
}

/// A clock.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// Its name, in `[a-z0-9_]`.
    pub name: &'static str,
    /// What it should run at.
    pub hz: u64,
}

/// A clock controller. An output's index is the cell that follows its phandle in `clocks`.
pub trait Clocks: Any {
    /// The oscillator that everything else comes from.
    fn reference(&self) -> Clock;
    /// Its outputs.
    fn outputs(&self) -> &[Clock];
    /// Sets up an output's PLL, and waits until it has locked.
    fn lock(&mut self, output: usize) -> Result<()>;
    /// Measures the reference against the generic timer, in hertz.
    fn measure_reference(&mut self) -> Result<u64>;
    /// Measures an output against the reference, in hertz.
    fn measure(&mut self, output: usize) -> Result<u64>;
    /// Lets an output reach its block.
    fn ungate(&mut self, output: usize) -> Result<()>;
}

/// A DDR controller whose byte lanes software has to train.
pub trait DdrController: Any {
    /// The physical addresses of its DRAM.
    fn memory(&self) -> Range<u64>;
    /// Which pins carry the CPU's bits, if that is known.
    fn pins(&self) -> Option<Pins>;
    /// How many byte lanes it has. Byte N of a word is on lane N modulo this.
    fn lanes(&self) -> usize;
    /// How many steps each lane's delay has.
    fn taps(&self) -> u32;
    /// Initialises the DRAM, and opens the delays to change.
    fn begin_training(&mut self) -> Result<()>;
    /// Sets a lane's delay.
    fn set_delay(&mut self, lane: usize, tap: u32);
    /// Goes over to normal operation.
    fn end_training(&mut self) -> Result<()>;
}

/// What an accelerator counted during one job.
#[derive(Clone, Copy, Debug)]
pub struct JobCounts {
    /// Its own cycles, from start to end.
    pub cycles: u64,
    /// The multiply-accumulates that it did.
    pub macs: u64,
    /// The most that it can do in a cycle.
    pub peak_macs: u64,
    /// The bytes that it loaded and stored.
    pub ddr_bytes: u64,
    /// The sums that saturated.
    pub saturations: u64,
}

/// An accelerator that multiplies INT8 matrices in memory.
pub trait MatmulEngine: Any {
    /// Computes `c = a b`, with INT32 results, and waits for it.
    fn multiply(
        &mut self,
        shape: Shape,
        a: Loan<'_>,
        b: Loan<'_>,
        c: Loan<'_>,
    ) -> Result<JobCounts>;
    /// The side of its MAC array, if `c[i][j]` comes from the cell at `i` and `j` modulo that.
    fn tile(&self) -> Option<usize>;
    /// Stops all its DMA. Called after a test was abandoned, perhaps in the middle of a method.
    fn stop(&mut self);
}

/// Makes a driver for a device that is ready to be touched.
pub type Constructor<T> = fn(&Powered<'_>) -> Result<Box<T>>;

/// Which trait a driver offers.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "each variant is named after its trait")]
pub enum Role {
    Console(Constructor<dyn Console>),
    Power(Constructor<dyn Power>),
    Clocks(Constructor<dyn Clocks>),
    Ddr(Constructor<dyn DdrController>),
    Matmul(Constructor<dyn MatmulEngine>),
}

/// A driver, as [`register_driver!`](crate::register_driver) takes it.
pub struct Driver {
    /// The device-tree `compatible` strings that it serves.
    pub compatible: &'static [&'static str],
    /// What it makes of such a device.
    pub role: Role,
}

#[doc(hidden)]
#[linkme::distributed_slice]
pub static FIRSTLIGHT_DRIVERS: [Driver];

/// Adds a [`Driver`](crate::hal::Driver) to the image, from any crate.
#[macro_export]
macro_rules! register_driver {
    ($compatible:expr, $role:expr) => {
        const _: () = {
            #[$crate::private::linkme::distributed_slice($crate::private::FIRSTLIGHT_DRIVERS)]
            #[linkme(crate = $crate::private::linkme)]
            static DRIVER: $crate::hal::Driver =
                $crate::hal::Driver { compatible: $compatible, role: $role };
        };
    };
}

/// What the driver for the most specific of a device's `compatible` strings offers.
pub(crate) fn role_of(device: &Device<'_>) -> Option<Role> {
    device.strings("compatible").find_map(|compatible| {
        let driver =
            FIRSTLIGHT_DRIVERS.iter().find(|driver| driver.compatible.contains(&compatible));
        driver.map(|driver| driver.role)
    })
}

/// A device whose power domain and clock are on. Only the harness makes one, so no driver exists
/// before its hardware can answer.
pub struct Powered<'a> {
    pub(crate) board: Board<'static>,
    /// Its node in the device tree.
    pub node: &'a Device<'static>,
}

/// A node lacks something that its driver needs.
#[derive(Debug, thiserror::Error)]
#[error("the device tree's {node} has no usable {property}")]
pub struct BadNode {
    node: &'static str,
    property: &'static str,
}

impl Powered<'_> {
    /// The error for a property that is missing or makes no sense.
    pub fn lacks(&self, property: &'static str) -> BadNode {
        BadNode { node: self.node.name(), property }
    }

    /// Maps one entry of `reg` as a block of registers.
    ///
    /// # Safety
    ///
    /// `T` is the layout of that block, and is made of `tock-registers` types.
    pub unsafe fn registers<T>(&self, index: usize) -> Result<&'static T> {
        let start = cpu_range(&self.node.reg(index).ok_or(self.lacks("reg"))?).start;
        // SAFETY: as the caller says; the device tree gives the address.
        unsafe { map_registers(start) }
    }

    /// Maps one entry of `reg` as the device's own memory.
    pub fn window(&self, index: usize) -> Result<Window<'static>> {
        let range = self.node.reg(index).ok_or(self.lacks("reg"))?;
        mmu::map(cpu_range(&range), Kind::Device)?;
        // SAFETY: it is mapped for good, and `map` has refused any part of the image.
        Ok(unsafe { Window::new(range) })
    }

    /// One of the device's interrupts, if it goes to the GIC.
    pub fn interrupt(&self, index: usize) -> Option<Interrupt> {
        self.board.interrupt(self.node, index)
    }
}

/// # Safety
///
/// A block of registers with the layout `T` is at `start`.
pub(crate) unsafe fn map_registers<T>(start: usize) -> Result<&'static T> {
    let block = core::ptr::with_exposed_provenance::<T>(start);
    if !block.is_aligned() {
        return Err(alloc::format!("the registers at {start:#x} are misaligned").into());
    }
    mmu::map(start..start + size_of::<T>(), Kind::Device)?;
    // SAFETY: as the caller says. It is aligned, and stays mapped.
    Ok(unsafe { block.as_ref() }.ok_or("registers at address 0 cannot be used")?)
}
