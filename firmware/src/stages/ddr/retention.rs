//! The retention test: moving inversions over all the cells at once, with pauses.

use firstlight_logic::memtest::{Element, Errors, MOVING_INVERSIONS};

use super::cells::{PROGRESS, TIME_FOR_A_PIECE, conclude, pause, pause_time, sample};
use crate::memory::Window;
use crate::prelude::*;
use crate::time::Instant;

pub fn retention(t: &Context<'_>) -> Outcome {
    let mut dram = t.dram()?;
    let (pieces, mut errors) = (sample(t, &dram.ranges()), Errors::default());
    let mut speak_at = Instant::after(PROGRESS);
    for (sweep, element) in (1..).zip(MOVING_INVERSIONS) {
        for step in 0..pieces.count() {
            t.allow(TIME_FOR_A_PIECE);
            let index =
                if let Element::Down(_) = element { pieces.count() - 1 - step } else { step };
            let piece = pieces.get(index).ok_or("a piece of DRAM went missing")?;
            // SAFETY: it is part of the test's DRAM.
            element.run(&mut unsafe { Window::new(piece.clone()) }, piece, 0, &mut errors);
            if Instant::now() >= speak_at || (t.options().full && step == 0) {
                speak_at = Instant::after(PROGRESS);
                let (percent, count) = (100 * step / pieces.count(), errors.count());
                t.progress(format_args!("sweep {sweep}: {percent} %, {count} wrong reads"));
            }
        }
        if let Element::Fill | Element::Up(_) = element {
            pause(t);
        }
    }
    t.metric("pause", u32::try_from(pause_time(t).as_millis())?, "ms");
    errors.examples().iter().for_each(|bad| t.error(bad));
    conclude(t, &mut dram, &errors);
    ensure!(errors.count() == 0, "{}", errors.describe(dram.pins));
    Ok(())
}
