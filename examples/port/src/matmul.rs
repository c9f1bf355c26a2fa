//! The accelerator of `rtl/matmul.v`, and a test of our own for it.

use firstlight_firmware::hal::prelude::*;
use firstlight_firmware::prelude::*;

register_bitfields![u32, Command [START 0, ABANDON 1], Status [BUSY 0, DONE 1, BUS_ERROR 2]];

register_structs! {
    Registers {
        (0x00 => id: ReadOnly<u32>),
        (0x04 => command: WriteOnly<u32, Command::Register>),
        (0x08 => status: ReadWrite<u32, Status::Register>),
        (0x0c => irq_enable: ReadWrite<u32, Status::Register>),
        (0x10 => sizes: [WriteOnly<u32>; 3]),
        (0x1c => _gap),
        (0x20 => addresses: [[WriteOnly<u32>; 2]; 3]),
        (0x38 => cycles: ReadOnly<u32>),
        (0x3c => bytes: ReadOnly<u32>),
        (0x40 => @END),
    }
}

const COMPATIBLE: &str = "acme,matmul";
const ID: u32 = 0xac3e_0001;
/// The side of the array of MACs.
const TILE: usize = 4;
/// The most that the registers M, N and K hold.
const MAX: Shape = Shape { m: 0xffff, n: 0xffff, k: 0xf_ffff };

struct Accelerator {
    registers: &'static Registers,
    node: Device<'static>,
    interrupt: Interrupt,
}

register_driver!(&[COMPATIBLE], Role::Matmul(new));

fn new(device: &Powered<'_>) -> Result<Box<dyn MatmulEngine>> {
    // SAFETY: the node is compatible with this layout.
    let registers: &Registers = unsafe { device.registers(0)? };
    let id = registers.id.get();
    ensure!(id == ID, "ID reads {id:#x}, expected {ID:#x}");
    let interrupt = device.interrupt(0).ok_or(device.lacks("interrupts"))?;
    registers.irq_enable.write(Status::DONE::SET + Status::BUS_ERROR::SET);
    Ok(Box::new(Accelerator { registers, node: device.node.clone(), interrupt }))
}

impl Accelerator {
    /// Runs one job to its interrupt. Returns false if it ended in a bus error.
    fn run(&mut self, Shape { m, n, k }: Shape, matrices: [DeviceAddress; 3]) -> Result<bool> {
        let registers = self.registers;
        for ((register, size), max) in registers.sizes.iter().zip([m, n, k]).zip(MAX.sides()) {
            ensure!((1..=max).contains(&size), "a side of {size} is not 1 to {max}");
            register.set(size.try_into()?);
        }
        for ([low, high], address) in registers.addresses.iter().zip(matrices) {
            low.set(address.low());
            high.set(address.high());
        }
        defmt::info!("start: m={=usize} n={=usize} k={=usize}", m, n, k);
        let listener = Listener::new(self.interrupt)?;
        registers.command.write(Command::START::SET);
        let waited = listener.wait(Duration::from_millis(500));
        let status = registers.status.extract();
        defmt::info!("end: STATUS {=u32:#x}", status.get());
        // After a timeout its DMA is still running, and the buffers are about to go back.
        self.stop();
        registers.status.set(status.get());
        waited?;
        Ok(!status.is_set(Status::BUS_ERROR))
    }
}

impl MatmulEngine for Accelerator {
    fn multiply(&mut self, shape: Shape, a: Loan, b: Loan, c: Loan) -> Result<JobCounts> {
        check_loans(shape, &a, &b, &c)?;
        let [a, b, c] = [&a, &b, &c].map(|matrix| matrix.address_for(&self.node));
        ensure!(self.run(shape, [a?, b?, c?])?, "the job ended in a bus error");
        Ok(JobCounts {
            cycles: self.registers.cycles.get().into(),
            ddr_bytes: self.registers.bytes.get().into(),
            macs: shape.macs().try_into()?,
            peak_macs: (TILE * TILE).try_into()?,
            ..JobCounts::default()
        })
    }

    fn multiply_with_interrupt(
        &mut self,
        shape: Shape,
        a: Loan,
        b: Loan,
        c: Loan,
    ) -> Result<JobCounts> {
        // Every job of this driver waits for the interrupt.
        self.multiply(shape, a, b, c)
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            max: MAX,
            max_macs: 1 << 20,
            overflow: Overflow::Saturates,
            ..Capabilities::DEFAULT
        }
    }

    fn tile(&self) -> Option<usize> {
        Some(TILE)
    }

    fn stop(&mut self) {
        self.registers.command.write(Command::ABANDON::SET);
    }

    fn is_idle(&self) -> bool {
        !self.registers.status.is_set(Status::BUSY)
    }
}

register_test!(
    Test::new("ext.acme_bus_error", bus_error)
        .about("Checks that a fetch from nowhere ends the job, and that nothing is stored")
        .on(&[Part::Compatible(COMPATIBLE)])
        .needs(&["npu.power_on", "ddr.addr_bus"])
);

fn bus_error(t: &Context<'_>) -> Outcome {
    const NOWHERE: DeviceAddress = DeviceAddress(0x3_0000_0000);
    let (mut accelerator, mut c) = (t.engine_as::<Accelerator>()?, t.buffer_of(&[7_i32])?);
    let loan = c.lend_output();
    let matrices = [NOWHERE, NOWHERE, loan.address_for(&accelerator.node)?];
    let finished = accelerator.run(Shape { m: 1, n: 1, k: 1 }, matrices)?;
    drop(loan);
    ensure!(!finished, "a fetch from {:#x} gave no bus error", NOWHERE.0);
    ensure!(c[0] == 7, "the job went on after its bus error, and stored {}", c[0]);
    Ok(())
}
