/*
 * depthwise3x3: a 3x3 depthwise convolution without padding, requantised with single rounding.
 *
 * input     height x width x depth, INT8
 * weights   3 x 3 x depth, INT8
 * channels  for each channel its bias, multiplier and exponent, as for `requant`
 * output    (height - 2) x (width - 2) x depth, INT8
 */
#include "firstlight-extension.h"
#include "vectors.h"

enum { INPUT, WEIGHTS, CHANNELS, OUTPUT };

/* The unit that is being tried out makes 64 results a cycle, from 576 multipliers. */
enum { LANES = 64, PIPELINE = 8 };
enum { MAX_SIDE = 1 << 16 };

typedef struct {
    int32_t bias, multiplier, exponent;
} Channel;

/* What `verify` works out, for the other two. */
typedef struct {
    size_t rows, columns, depth;
} Shape;

static int32_t verify(const FlCall *call)
{
    const int32_t height = call->parameters[0], width = call->parameters[1];
    const int32_t depth = call->parameters[2], zero = call->parameters[3];
    const FlBuffer *buffers = call->buffers;
    const Channel *channels = buffers[CHANNELS].data;
    Shape *shape = call->context;

    if (height < 3 || width < 3 || depth < 1 || height > MAX_SIDE || width > MAX_SIDE ||
        depth > MAX_SIDE || zero < INT8_MIN || zero > INT8_MAX) {
        return FL_EINVAL;
    }
    *shape = (Shape){ height - 2, width - 2, depth };
    if (buffers[INPUT].size < shape->depth * height * width ||
        buffers[WEIGHTS].size < shape->depth * 9 ||
        buffers[CHANNELS].size < shape->depth * sizeof(Channel)) {
        return FL_EINVAL;
    }
    for (size_t c = 0; c < shape->depth; c++) {
        if (channels[c].multiplier < 0 || channels[c].exponent < -31 || channels[c].exponent > 0) {
            return FL_EINVAL;
        }
    }
    return buffers[OUTPUT].size < shape->rows * shape->columns * shape->depth ? FL_EOVERFLOW : FL_OK;
}

static uint64_t cycles(const FlCall *call)
{
    const Shape *shape = call->context;

    return PIPELINE + shape->rows * shape->columns * ((shape->depth + LANES - 1) / LANES);
}

static int32_t execute(const FlCall *call)
{
    const Shape shape = *(const Shape *)call->context;
    const int8_t *input = call->buffers[INPUT].data, *weights = call->buffers[WEIGHTS].data;
    const Channel *channels = call->buffers[CHANNELS].data;
    int8_t *output = call->buffers[OUTPUT].data;

    for (size_t place = 0; place < shape.rows * shape.columns; place++) {
        for (size_t c = 0; c < shape.depth; c++) {
            const int shift = 31 - channels[c].exponent;
            int64_t sum = channels[c].bias;

            for (size_t tap = 0; tap < 9; tap++) {
                size_t y = place / shape.columns + tap / 3, x = place % shape.columns + tap % 3;

                sum += input[(y * (shape.columns + 2) + x) * shape.depth + c] *
                       weights[tap * shape.depth + c];
            }
            sum = (sum * channels[c].multiplier + ((int64_t)1 << (shift - 1))) >> shift;
            sum += call->parameters[3];
            *output++ = sum < INT8_MIN ? INT8_MIN : sum > INT8_MAX ? INT8_MAX : sum;
        }
    }
    return FL_OK;
}

const FlExtension firstlight_extension = {
    .magic = FL_EXTENSION_MAGIC,
    .abi_major = FL_EXTENSION_ABI_MAJOR,
    .abi_minor = FL_EXTENSION_ABI_MINOR,
    .uuid = { 0x3b, 0x5e, 0x0c, 0x71, 0x94, 0xd2, 0x4a, 0x08,
              0xb6, 0x1f, 0x27, 0xe9, 0x5d, 0xa0, 0xc3, 0x44 },
    .name = "depthwise3x3",
    .version = { 1, 0, 0 },
    .attributes = FL_PARALLEL,
    .context_size = sizeof(Shape),
    .max_sram = 1 << 19,
    .max_cycles = PIPELINE + (1 << 18),
    .buffers = { { "input", FL_READ }, { "weights", FL_READ }, { "channels", FL_READ },
                 { "output", FL_WRITE } },
    .parameters = { "height", "width", "depth", "zero" },
    .verify = verify,
    .cycles = cycles,
    .execute = execute,
    .vectors = vectors,
    .vector_count = sizeof(vectors) / sizeof(vectors[0]),
};
