/*
 * The interface between QEMU's bridge device and a hardware model in a shared library.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-or-later
 *
 * A model exports the symbol `firstlight_model`. Calls in both directions are made on one thread
 * at a time. A model may call the host only from inside one of its own callbacks, and the host
 * never calls a model from inside a call made by that model.
 */
#ifndef FIRSTLIGHT_BRIDGE_H
#define FIRSTLIGHT_BRIDGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Changes whenever a built model would stop working. The bridge refuses any other value. */
#define FL_BRIDGE_ABI 1

/* The unit in which memory switches between plain RAM and trapped access. */
#define FL_PAGE_SIZE 4096

/* For set_deadline: no call is wanted. */
#define FL_NEVER UINT64_MAX

/* How an access ends. */
typedef uint32_t FlAccess;
enum {
    FL_ACCESS_OK = 0,
    FL_ACCESS_BUS_ERROR = 1, /* The core takes a synchronous external abort. */
    FL_ACCESS_SERROR = 2,    /* The access completes, then an SError is pending on that core. */
    FL_ACCESS_HANG = 3,      /* The core never runs another instruction. */
};

/* Data-cache maintenance to the point of coherency. */
typedef uint32_t FlCacheOp;
enum {
    FL_CACHE_CLEAN = 1,            /* DC CVAC */
    FL_CACHE_INVALIDATE = 2,       /* DC IVAC */
    FL_CACHE_CLEAN_INVALIDATE = 3, /* DC CIVAC */
};

/* What the bridge does for a model. It stays valid until QEMU exits. Pass `ctx` to every call. */
typedef struct FlHost {
    void *ctx;

    /*
     * Declarations, allowed only during `create`. Strings and property values are copied. One that
     * cannot be honoured (an overlap, an interrupt in use, a missing parent node) stops QEMU with
     * a message that names the library and the cause.
     */

    /* A register window. Every access goes to `read` or `write`. */
    void (*add_window)(void *ctx, const char *name, uint64_t base, uint64_t size);
    /*
     * Memory whose bytes the model owns and keeps until QEMU exits. `base`, `size` and `bytes` are
     * multiples of FL_PAGE_SIZE. Every page starts out trapped.
     */
    void (*add_memory)(void *ctx, const char *name, uint64_t base, uint64_t size, void *bytes);
    /* An interrupt line, by its SPI number: 176 to 255. */
    void (*add_irq)(void *ctx, uint32_t spi);
    /* A device-tree node, by its full path. Returns the phandle that it was given. */
    uint32_t (*add_node)(void *ctx, const char *path);
    /* A property of a node, in the device tree's own big-endian encoding. */
    void (*set_property)(void *ctx, const char *path, const char *name, const void *value,
                         size_t size);

    /* Services, allowed in every callback after `create`. */

    /*
     * Switches whole pages of one declared memory between plain RAM and trapped access. The change
     * holds from the guest's next instruction.
     */
    void (*set_trapped)(void *ctx, uint64_t address, uint64_t size, bool trapped);
    /* Sets the level of a declared interrupt line. */
    void (*set_irq)(void *ctx, uint32_t spi, bool level);
    /* Virtual time in nanoseconds. */
    uint64_t (*now)(void *ctx);
    /* Asks for one call of `deadline` at that virtual time, in place of any earlier request. */
    void (*set_deadline)(void *ctx, uint64_t time);
    /*
     * Bus-master access by physical address. Returns false on a bus error, which includes the
     * model's own windows and trapped pages: it reaches those without the bridge.
     */
    bool (*dma_read)(void *ctx, uint64_t address, void *bytes, size_t size);
    bool (*dma_write)(void *ctx, uint64_t address, const void *bytes, size_t size);
} FlHost;

/* What a model does for the bridge. `reset`, `deadline` and `cache_op` may be NULL. */
typedef struct FlModel {
    uint32_t abi; /* FL_BRIDGE_ABI */

    /*
     * Makes one instance and returns its state, which every other callback receives. To refuse,
     * writes a NUL-terminated reason into `error` and returns NULL.
     */
    void *(*create)(const FlHost *host, const char *options, char *error, size_t error_size);
    /* The machine's reset. Also called once before the first instruction. */
    void (*reset)(void *state);
    /* An access of 1, 2, 4 or 8 bytes, little-endian, to a window or a trapped page. */
    FlAccess (*read)(void *state, uint64_t address, uint32_t size, uint64_t *value);
    FlAccess (*write)(void *state, uint64_t address, uint32_t size, uint64_t value);
    /* The time given to set_deadline has come. */
    void (*deadline)(void *state);
    /* A core maintained the cache line at this physical address, which may be anywhere. */
    void (*cache_op)(void *state, FlCacheOp op, uint64_t address, uint32_t line_size);
} FlModel;

extern const FlModel firstlight_model;

/*
 * Optional. Passing cache maintenance on makes a sweep of memory several times slower. A model that
 * exports this is asked after each of its callbacks, and `cache_op` is called from the first time
 * that it answers true.
 */
bool firstlight_wants_cache_ops(void *state);

/*
 * Optional, for a watchdog. A model that exports this is asked after each of its callbacks. If it
 * answers true, the machine is reset, and it has to answer false from its `reset` on.
 */
bool firstlight_wants_reset(void *state);

/*
 * Optional, for a service of EL3 firmware that takes its arguments from shared memory, as SCMI does.
 * It gets each call on the PSCI conduit that QEMU does not know. The caller sees 0 for FL_ACCESS_OK,
 * and NOT_SUPPORTED for FL_ACCESS_BUS_ERROR. With FL_ACCESS_HANG, the call never returns.
 */
FlAccess firstlight_smc(void *state, uint32_t function);

/*
 * Optional. The faults that the model can inject, for `firstlight faults run --soc`, as TOML text
 * that docs/porting.md describes. The command reads it from the file, so it has to be an array.
 */
extern const char firstlight_faults[];

#endif
