//! Two clients of the queue, with their own regions, interleaved.

use super::{NEEDS, Prepared, cases};
use crate::cause::compute::{InputWritable, RequestLost, WrongTurn};
use crate::cause::npu::ForClient;
use crate::drivers::npu::{Client, Finished, JobError, NPU, Npu, Queue, Terms};
use crate::prelude::*;
use crate::stages::npu::{assembled_for, program};

const ROUNDS: usize = 4;

register_test!(
    Test::new("op.concurrent", concurrent)
        .about("Two clients of the queue take turns, and a fault of one leaves the other alone")
        .on(&[NPU])
        .needs(NEEDS)
);

fn concurrent(t: &Context<'_>) -> Outcome {
    let (mut npu, mut requests) = (t.engine_as::<Npu>()?, 0_u32);
    let prepare = |case| Prepared::new(t, case, npu.geometry());
    let mut both = [prepare(&cases::SMALL)?, prepare(&cases::DEPTHWISE)?];
    let round_trip = assembled_for(npu.geometry(), program!("round_trip"))?;
    for round in 0..ROUNDS {
        both.iter_mut().for_each(|one| one.output.poison());
        let [(program_a, a), (program_b, b)] = both.each_mut().map(Prepared::lend);
        let (mut queue, programs) =
            (Queue::new(&mut npu, [a, b].map(Client::new)), [program_a, program_b]);

        // One client queues all its work first. Its second request faults, by storing to an input.
        let (first, second) = (round % 2, 1 - round % 2);
        queue.submit(first, programs[first].jobs(), Terms::POLLED);
        queue.submit(first, [&round_trip[..]], Terms::POLLED);
        queue.submit(second, programs[second].jobs(), Terms::POLLED);
        queue.submit(second, programs[second].jobs(), Terms::POLLED);
        for (expected, must_fault) in
            [(first, false), (second, false), (first, true), (second, false)]
        {
            let Finished { client, result } = queue.wait().ok_or(RequestLost {})?;
            ensure!(client == expected, WrongTurn { client, expected });
            match (result, must_fault) {
                (Ok(_), false) | (Err(JobError::Fault { .. }), true) => requests += 1,
                (Ok(_), true) => {
                    return Err(InputWritable { client }.into());
                }
                (Err(why), _) => return Err(ForClient { client: &client, cause: &why }.into()),
            }
        }
        drop(queue);
        for (client, one) in both.iter().enumerate() {
            one.check()
                .inspect_err(|_| t.info(format_args!("client {client} in round {round}:")))?;
        }
    }
    t.metric("requests", requests, "");
    Ok(())
}
