//! Makes a PAD part of the convolutions and pools that read it, where that gives the same result.

use alloc::borrow::Cow;
use alloc::vec;
use alloc::vec::Vec;

use crate::graph::{Graph, Node, Op};
use crate::task::Task;
use crate::window::Axis;

/// Fuses the first task, if it is a PAD, into all that read it, or into none.
pub(super) fn fuse_first<'a>(graph: &Graph<'a>, tasks: &mut [Task<'a>]) -> Option<()> {
    let (pad, rest) =
        tasks.split_first_mut().filter(|it| matches!(it.0.node.op, Op::Pad { .. }))?;
    let readers = rest.iter_mut().filter(|it| it.node.inputs.contains(&pad.node.output));
    let padded = readers.map(|it| Some((with_padding(graph, &pad.node, &it.node)?, it)));
    for (node, reader) in padded.collect::<Option<Vec<_>>>()? {
        reader.node = Cow::Owned(node);
    }
    Some(())
}

/// `reader` with the padding of `pad` added to its own.
fn with_padding<'a>(graph: &Graph<'a>, pad: &Node<'a>, reader: &Node<'a>) -> Option<Node<'a>> {
    let Op::Pad { ref before, value } = pad.op else { return None };
    let (inner, outer) = (graph.ty(pad.inputs[0]), graph.ty(pad.output));
    let (&[batch, rows, columns, channels], &[_, top, left, _]) = (&*inner.shape, &**before) else {
        return None;
    };
    let mut reader = Node { inputs: vec![pad.inputs[0]], ..reader.clone() };
    let (y, x) = match &mut reader.op {
        Op::Conv(conv) if [inner.zero_point, outer.zero_point] == [i32::from(value); 2] => {
            (&mut conv.y, &mut conv.x)
        }
        // A maximum ignores its own padding, and the lowest value makes no difference either.
        Op::Pool(pool) if !pool.average && value == i8::MIN => (&mut pool.y, &mut pool.x),
        _ => return None,
    };
    if outer.shape != [batch, y.size, x.size, channels] {
        return None;
    }
    for (axis, size, before) in [(y, rows, top), (x, columns, left)] {
        let padding = [axis.padding[0] + before, axis.padding[1] + axis.size - size - before];
        *axis = Axis { size, padding, ..*axis };
        axis.outputs().ok()?;
    }
    Some(reader)
}
