/*
 * block_match: optical flow by block matching. This is the NPU's half, which fills `costs`. The CPU's
 * half, in image/, picks each block's best displacement from there and fills `flow`.
 *
 * current   height x width, INT8, in blocks of 8 x 8
 * previous  the frame before, with `radius` more on each side
 * costs     for each block and each displacement (dy, dx), the sum of absolute differences, as INT32
 * flow      for each block, dy and dx as INT8
 */
#include <stdlib.h>

#include "firstlight-extension.h"
#include "vectors.h"

enum { CURRENT, PREVIOUS, COSTS, FLOW };

/* The unit that is being tried out compares one block at one displacement in a cycle. */
enum { BLOCK = 8, PIPELINE = 8 };
enum { MAX_SIDE = 1 << 12, MAX_RADIUS = 16 };

typedef struct {
    size_t width, previous_width, blocks, side;
} Shape;

static int32_t verify(const FlCall *call)
{
    const int32_t height = call->parameters[0], width = call->parameters[1];
    const int32_t radius = call->parameters[2];
    const FlBuffer *buffers = call->buffers;
    Shape *shape = call->context;

    if (height < 1 || width < 1 || height > MAX_SIDE || width > MAX_SIDE || height % BLOCK ||
        width % BLOCK || radius < 0 || radius > MAX_RADIUS) {
        return FL_EINVAL;
    }
    *shape = (Shape){ width, width + 2 * radius, height / BLOCK * (width / BLOCK), 2 * radius + 1 };
    if (buffers[CURRENT].size < shape->width * height ||
        buffers[PREVIOUS].size < shape->previous_width * (height + 2 * radius)) {
        return FL_EINVAL;
    }
    if (buffers[COSTS].size < shape->blocks * shape->side * shape->side * sizeof(int32_t) ||
        buffers[FLOW].size < shape->blocks * 2) {
        return FL_EOVERFLOW;
    }
    return FL_OK;
}

static uint64_t cycles(const FlCall *call)
{
    const Shape *shape = call->context;

    return PIPELINE + shape->blocks * shape->side * shape->side;
}

static int32_t execute(const FlCall *call)
{
    const Shape shape = *(const Shape *)call->context;
    const int8_t *current = call->buffers[CURRENT].data, *previous = call->buffers[PREVIOUS].data;
    const size_t across = shape.width / BLOCK;
    int32_t *costs = call->buffers[COSTS].data;

    for (size_t block = 0; block < shape.blocks; block++) {
        for (size_t shift = 0; shift < shape.side * shape.side; shift++) {
            int32_t cost = 0;

            for (size_t pixel = 0; pixel < BLOCK * BLOCK; pixel++) {
                size_t y = block / across * BLOCK + pixel / BLOCK;
                size_t x = block % across * BLOCK + pixel % BLOCK;
                size_t from_y = y + shift / shape.side, from_x = x + shift % shape.side;

                cost += abs(current[y * shape.width + x] -
                            previous[from_y * shape.previous_width + from_x]);
            }
            *costs++ = cost;
        }
    }
    return FL_OK;
}

const FlExtension firstlight_extension = {
    .magic = FL_EXTENSION_MAGIC,
    .abi_major = FL_EXTENSION_ABI_MAJOR,
    .abi_minor = FL_EXTENSION_ABI_MINOR,
    .uuid = { 0xe4, 0x07, 0x8a, 0x3c, 0x51, 0xb9, 0x4f, 0x26,
              0x9c, 0x70, 0xd8, 0x15, 0x6e, 0x2b, 0xa9, 0xf1 },
    .name = "block_match",
    .version = { 1, 0, 0 },
    .attributes = FL_PARALLEL | FL_HYBRID,
    .context_size = sizeof(Shape),
    .max_sram = 1 << 20,
    .max_cycles = PIPELINE + (1 << 18),
    .buffers = { { "current", FL_READ }, { "previous", FL_READ }, { "costs", FL_WRITE },
                 { "flow", FL_CPU_WRITE } },
    .parameters = { "height", "width", "radius" },
    .verify = verify,
    .cycles = cycles,
    .execute = execute,
    .vectors = vectors,
    .vector_count = sizeof(vectors) / sizeof(vectors[0]),
};
