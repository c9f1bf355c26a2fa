//! The driver of `fakes/accelerator.c`.

use firstlight_firmware::hal::prelude::*;
use firstlight_firmware::prelude::*;

register_structs! {
    Registers {
        (0x00 => operands: [WriteOnly<u64>; 6]),
        (0x30 => start: WriteOnly<u64>),
        (0x38 => status: ReadWrite<u64>),
        (0x40 => @END),
    }
}

const POLLED: u64 = 1;
const WITH_INTERRUPT: u64 = 2;
const DONE: u64 = 1;

struct Accelerator {
    registers: &'static Registers,
    node: Device<'static>,
    interrupt: Interrupt,
}

register_driver!(&["test,accelerator"], Role::Matmul(new));

fn new(device: &Powered<'_>) -> Result<Box<dyn MatmulEngine>> {
    let (node, interrupt) =
        (device.node.clone(), device.interrupt(0).ok_or(device.lacks("interrupts"))?);
    // SAFETY: the node is compatible with this layout.
    Ok(Box::new(Accelerator { registers: unsafe { device.registers(0)? }, node, interrupt }))
}

impl Accelerator {
    fn run(
        &self,
        shape: Shape,
        loans: [Loan<'_>; 3],
        listener: Option<Listener>,
    ) -> Result<JobCounts> {
        check_loans(shape, &loans[0], &loans[1], &loans[2])?;
        let Registers { operands, start, status } = self.registers;
        for (index, (side, loan)) in shape.sides().into_iter().zip(&loans).enumerate() {
            operands[index].set(side as u64);
            operands[3 + index].set(loan.address_for(&self.node)?.0);
        }
        start.set(if listener.is_some() { WITH_INTERRUPT } else { POLLED });
        let waited = listener.map_or(Ok(()), |it| it.wait(Duration::from_millis(1)));
        let is_done = status.get() == DONE;
        status.set(0);
        waited?;
        ensure!(is_done, "the job was refused");
        Ok(JobCounts { macs: shape.macs() as u64, ..JobCounts::default() })
    }
}

impl MatmulEngine for Accelerator {
    fn multiply(&mut self, shape: Shape, a: Loan, b: Loan, c: Loan) -> Result<JobCounts> {
        self.run(shape, [a, b, c], None)
    }

    fn multiply_with_interrupt(
        &mut self,
        shape: Shape,
        a: Loan,
        b: Loan,
        c: Loan,
    ) -> Result<JobCounts> {
        self.run(shape, [a, b, c], Some(Listener::new(self.interrupt)?))
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            max: Shape { m: 32, n: 32, k: 1024 },
            multiple_of: Shape { m: 4, n: 8, k: 16 },
            accumulator_bits: 24,
            overflow: Overflow::Saturates,
            ..Capabilities::DEFAULT
        }
    }

    fn tile(&self) -> Option<usize> {
        Some(8)
    }

    fn stop(&mut self) {}

    fn is_idle(&self) -> bool {
        self.registers.status.get() == 0
    }
}

register_test!(Test::new("ext.short_loan", short_loan).only_by_name());

fn short_loan(t: &Context<'_>) -> Outcome {
    let (input, mut c) = (t.buffer_of(&[1_i8; 128])?, t.buffer::<i32>(31)?);
    let shape = Shape { m: 4, n: 8, k: 16 };
    t.engine()?.multiply(shape, input.lend_input(), input.lend_input(), c.lend_output())?;
    Ok(())
}
