/*
 * What the bridge's own files share. Models need only firstlight-bridge.h.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FIRSTLIGHT_BRIDGE_PRIVATE_H
#define FIRSTLIGHT_BRIDGE_PRIVATE_H

#include "cpu.h"
#include "hw/qdev-core.h"
#include "qemu/timer.h"
#include "firstlight-bridge.h"

/* The SPIs that a model may use. `virt` leaves free only those from BRIDGE_FIRST_VIRT_SPI. */
#define BRIDGE_SPIS 256
#define BRIDGE_FIRST_VIRT_SPI 176

#define TYPE_BRIDGE "firstlight-bridge"
OBJECT_DECLARE_SIMPLE_TYPE(Bridge, BRIDGE)

/* One instance of a model. Every call to it is made under the big QEMU lock. */
struct Bridge {
    DeviceState parent_obj;

    char *library;
    char *options;

    FlHost host;
    const FlModel *model;
    void *state; /* NULL until `create` has returned. */
    bool busy;   /* One of the model's callbacks is running. */

    /* The model's firstlight_wants_cache_ops, until it has answered true. */
    bool (*wants_cache_ops)(void *state);
    /* The model's firstlight_wants_reset, if it has one. */
    bool (*wants_reset)(void *state);

    /* The model's firstlight_smc, if it has one. */
    FlAccess (*smc)(void *state, uint32_t function);

    QEMUTimer *timer;
    GSList *memories;
    struct {
        qemu_irq line; /* NULL unless declared. */
        bool level;
    } irqs[BRIDGE_SPIS];
};

/* bridge.c */
G_NORETURN void bridge_fatal(Bridge *bridge, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* These check that the host's function `call` is allowed now, and return its bridge. */
Bridge *bridge_for_declaration(void *ctx, const char *call);
Bridge *bridge_for_service(void *ctx, const char *call);
/* These bracket every callback after `create`. */
void bridge_enter(Bridge *bridge);
void bridge_leave(Bridge *bridge);
/* Offers an SMC to the models, and returns its status. */
int32_t bridge_smc(ARMCPU *cpu, uint32_t function);
/* The core never runs another instruction. */
void bridge_hang(ARMCPU *cpu);

/* bridge-memory.c */
void bridge_add_window(void *ctx, const char *name, uint64_t base, uint64_t size);
void bridge_add_memory(void *ctx, const char *name, uint64_t base, uint64_t size, void *bytes);
void bridge_set_trapped(void *ctx, uint64_t address, uint64_t size, bool trapped);
/* Brings QEMU's memory map in line with the model's calls to set_trapped. */
void bridge_update_map(Bridge *bridge);

/* bridge-fdt.c */
uint32_t bridge_add_node(void *ctx, const char *path);
void bridge_set_property(void *ctx, const char *path, const char *name, const void *value,
                         size_t size);

/* bridge-cache.c */
void bridge_watch_cache_ops(Bridge *bridge);

#endif
