/* An extension that adds a number to each byte, and goes wrong in any way that a test asks for. */
#include <stdint.h>
#include <string.h>

#include "firstlight-extension.h"

enum { BEHAVE, OVERRUN, TOO_SLOW, ODD_CODE, WRITE_INPUT, CRASH, ACCUMULATE };

/* It accepts no input that starts with this, which it can know only when it is about to run. */
enum { TOO_LARGE = 100 };
enum { CONTEXT = 200 };

static int32_t verify(const FlCall *call)
{
    const uint8_t *from = call->buffers[0].data, zeros[CONTEXT] = { 0 };
    uintptr_t addresses = (uintptr_t)call->context | (uintptr_t)from | (uintptr_t)call->buffers[1].data;

    if (addresses % 64 || memcmp(call->context, zeros, CONTEXT) || call->parameters[1] == ODD_CODE) {
        return 5;
    }
    memset(call->context, 1, CONTEXT);
    if (call->buffers[0].size == 0 || call->buffers[0].size != call->buffers[1].size) {
        return FL_EINVAL;
    }
    return from[0] >= TOO_LARGE ? FL_EOVERFLOW : FL_OK;
}

static uint64_t cycles(const FlCall *call)
{
    return 1000 + (call->parameters[1] == TOO_SLOW);
}

static int32_t execute(const FlCall *call)
{
    uint8_t *from = call->buffers[0].data, *volatile to = call->buffers[1].data;

    to = call->parameters[1] == CRASH ? NULL : to;
    for (size_t i = 0; i < call->buffers[0].size + (call->parameters[1] == OVERRUN); i++) {
        to[i] = (call->parameters[1] == ACCUMULATE ? to[i] : from[i]) + call->parameters[0] * *(uint8_t *)call->context;
    }
    from[0] += call->parameters[1] == WRITE_INPUT;
    return FL_OK;
}

#ifndef VECTORS
#define VECTORS                                                                                    \
    { "adds", FL_OK, { 2 }, { { "ab", 2 }, { "cd", 2 } } },                                        \
    { "accumulates", FL_OK, { 2, ACCUMULATE }, { { "a", 1 }, { "z", 1 } }, { [1] = { "x", 1 } } }, \
    { "sizes differ", FL_EINVAL, { 2 }, { { "ab", 2 }, { NULL, 3 } } },                            \
    { "too large", FL_EOVERFLOW, { 2 }, { { "z", 1 }, { NULL, 1 } } }
#endif

static const FlVector vectors[] = { VECTORS };

/* A test's CHANGES come last, and so take the place of these. */
const FlExtension firstlight_extension = {
    .magic = FL_EXTENSION_MAGIC,
    .abi_major = FL_EXTENSION_ABI_MAJOR,
    .uuid = { 1, 2, 3 },
    .name = "plus",
    .version = { 2, 1, 7 },
    .context_size = CONTEXT,
    .max_sram = 64,
    .max_cycles = 1000,
    .buffers = { { "from", FL_READ }, { "to", FL_WRITE } },
    .parameters = { "add", "mode" },
    .verify = verify,
    .cycles = cycles,
    .execute = execute,
    .vectors = vectors,
    .vector_count = sizeof(vectors) / sizeof(vectors[0]),
    CHANGES
};
