/*
 * The firstlight-bridge device: loads a model, and gives it interrupts, time, DMA and reset.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include <dlfcn.h>
#include "exec/address-spaces.h"
#include "hw/arm/virt.h"
#include "hw/irq.h"
#include "hw/qdev-properties.h"
#include "migration/vmstate.h"
#include "qapi/error.h"
#include "qemu/error-report.h"
#include "system/reset.h"
#include "system/runstate.h"
#include "bridge.h"

static GSList *smc_handlers;

void bridge_fatal(Bridge *bridge, const char *format, ...)
{
    va_list args;
    char *cause;

    va_start(args, format);
    cause = g_strdup_vprintf(format, args);
    va_end(args);

    /* Without this, QEMU repeats the whole -device option in front of the message. */
    loc_set_none();
    error_report("model %s: %s", bridge->library, cause);
    exit(1);
}

Bridge *bridge_for_declaration(void *ctx, const char *call)
{
    Bridge *bridge = ctx;

    if (bridge->state) {
        bridge_fatal(bridge, "%s is allowed only during create", call);
    }
    return bridge;
}

Bridge *bridge_for_service(void *ctx, const char *call)
{
    Bridge *bridge = ctx;

    if (!bridge->busy) {
        bridge_fatal(bridge, "%s is allowed only in a callback after create", call);
    }
    return bridge;
}

void bridge_enter(Bridge *bridge)
{
    assert(!bridge->busy);
    bridge->busy = true;
}

void bridge_leave(Bridge *bridge)
{
    bridge->busy = false;
    bridge_update_map(bridge);
    if (bridge->wants_cache_ops && bridge->wants_cache_ops(bridge->state)) {
        bridge->wants_cache_ops = NULL;
        bridge_watch_cache_ops(bridge);
    }
    if (bridge->wants_reset && bridge->wants_reset(bridge->state)) {
        qemu_system_reset_request(SHUTDOWN_CAUSE_GUEST_RESET);
    }
}

void bridge_hang(ARMCPU *cpu)
{
    cpu->env.bus_hung = true;
    cpu_interrupt(CPU(cpu), CPU_INTERRUPT_HALT);
}

int32_t bridge_smc(ARMCPU *cpu, uint32_t function)
{
    for (GSList *item = smc_handlers; item; item = item->next) {
        Bridge *bridge = item->data;
        FlAccess result;

        bridge_enter(bridge);
        result = bridge->smc(bridge->state, function);
        bridge_leave(bridge);
        if (result == FL_ACCESS_HANG) {
            bridge_hang(cpu);
        }
        if (result != FL_ACCESS_BUS_ERROR) {
            return 0;
        }
    }
    return QEMU_PSCI_RET_NOT_SUPPORTED;
}

static bool is_virt(void)
{
    return object_dynamic_cast(OBJECT(current_machine), TYPE_VIRT_MACHINE);
}

/* NULL on a machine that the bridge does not work on. */
static DeviceState *find_gic(void)
{
    return is_virt() ? VIRT_MACHINE(current_machine)->gic
                     : DEVICE(object_resolve_path_component(OBJECT(current_machine), "gic"));
}

static void add_irq(void *ctx, uint32_t spi)
{
    static bool in_use[BRIDGE_SPIS];
    Bridge *bridge = bridge_for_declaration(ctx, "add_irq");
    uint32_t first = is_virt() ? BRIDGE_FIRST_VIRT_SPI : 0;

    if (spi < first || spi >= BRIDGE_SPIS) {
        bridge_fatal(bridge, "SPI %u is outside %u to %d", spi, first, BRIDGE_SPIS - 1);
    }
    if (in_use[spi]) {
        bridge_fatal(bridge, "SPI %u is already in use", spi);
    }
    in_use[spi] = true;
    bridge->irqs[spi].line = qdev_get_gpio_in(find_gic(), spi);
}

static void set_irq(void *ctx, uint32_t spi, bool level)
{
    Bridge *bridge = bridge_for_service(ctx, "set_irq");

    if (spi >= BRIDGE_SPIS || !bridge->irqs[spi].line) {
        bridge_fatal(bridge, "set_irq on SPI %u, which it did not declare", spi);
    }
    bridge->irqs[spi].level = level;
    qemu_set_irq(bridge->irqs[spi].line, level);
}

static uint64_t now(void *ctx)
{
    bridge_for_service(ctx, "now");
    return qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);
}

static void set_deadline(void *ctx, uint64_t time)
{
    Bridge *bridge = bridge_for_service(ctx, "set_deadline");

    /* QEMU's clock is signed, so FL_NEVER is not the only time that cannot come. */
    if (time >= INT64_MAX) {
        timer_del(bridge->timer);
    } else {
        timer_mod_ns(bridge->timer, time);
    }
}

static void deadline_reached(void *opaque)
{
    Bridge *bridge = opaque;

    if (bridge->model->deadline) {
        bridge_enter(bridge);
        bridge->model->deadline(bridge->state);
        bridge_leave(bridge);
    }
}

static bool dma_read(void *ctx, uint64_t address, void *bytes, size_t size)
{
    bridge_for_service(ctx, "dma_read");
    return address_space_read(&address_space_memory, address, MEMTXATTRS_UNSPECIFIED, bytes,
                              size) == MEMTX_OK;
}

static bool dma_write(void *ctx, uint64_t address, const void *bytes, size_t size)
{
    bridge_for_service(ctx, "dma_write");
    return address_space_write(&address_space_memory, address, MEMTXATTRS_UNSPECIFIED, bytes,
                               size) == MEMTX_OK;
}

/* This is reset's last phase, so the GIC has already forgotten the levels of its inputs. */
static void bridge_reset_exit(Object *obj, ResetType type)
{
    Bridge *bridge = BRIDGE(obj);

    if (bridge->model->reset) {
        bridge_enter(bridge);
        bridge->model->reset(bridge->state);
        bridge_leave(bridge);
    }
    for (int i = 0; i < BRIDGE_SPIS; i++) {
        qemu_set_irq(bridge->irqs[i].line, bridge->irqs[i].level);
    }
}

static const FlModel *load_model(Bridge *bridge)
{
    /* dlopen would look for a bare file name among the system's libraries. */
    g_autofree char *path = g_canonicalize_filename(bridge->library, NULL);
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const FlModel *model;

    if (!handle) {
        bridge_fatal(bridge, "cannot be loaded: %s", dlerror());
    }
    model = dlsym(handle, "firstlight_model");
    if (!model) {
        bridge_fatal(bridge, "does not export firstlight_model");
    }
    if (model->abi != FL_BRIDGE_ABI) {
        bridge_fatal(bridge, "has ABI %u, but this bridge has ABI %d", model->abi, FL_BRIDGE_ABI);
    }
    if (!model->create || !model->read || !model->write) {
        bridge_fatal(bridge, "lacks one of create, read and write");
    }
    if (model->cache_op) {
        bridge->wants_cache_ops = dlsym(handle, "firstlight_wants_cache_ops");
    }
    bridge->wants_reset = dlsym(handle, "firstlight_wants_reset");
    bridge->smc = dlsym(handle, "firstlight_smc");
    return model;
}

static void bridge_realize(DeviceState *dev, Error **errp)
{
    Bridge *bridge = BRIDGE(dev);
    char refusal[4096] = "no reason given";

    if (!bridge->library) {
        error_setg(errp, "library=PATH is required");
        return;
    }
    if (!find_gic()) {
        bridge_fatal(bridge, "the bridge works only on the virt machine, and on firstlight's own");
    }

    bridge->model = load_model(bridge);
    bridge->timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, deadline_reached, bridge);
    bridge->host = (FlHost) {
        .ctx = bridge,
        .add_window = bridge_add_window,
        .add_memory = bridge_add_memory,
        .add_irq = add_irq,
        .add_node = bridge_add_node,
        .set_property = bridge_set_property,
        .set_trapped = bridge_set_trapped,
        .set_irq = set_irq,
        .now = now,
        .set_deadline = set_deadline,
        .dma_read = dma_read,
        .dma_write = dma_write,
    };
    bridge->state = bridge->model->create(&bridge->host, bridge->options ?: "", refusal,
                                          sizeof(refusal));
    if (!bridge->state) {
        bridge_fatal(bridge, "refused to start: %.*s", (int)sizeof(refusal), refusal);
    }

    if (bridge->model->cache_op && !bridge->wants_cache_ops) {
        bridge_watch_cache_ops(bridge);
    }
    if (bridge->smc) {
        smc_handlers = g_slist_append(smc_handlers, bridge);
    }
    /* A device on no bus is not reset unless it asks. */
    qemu_register_resettable(OBJECT(bridge));
}

static const Property bridge_properties[] = {
    DEFINE_PROP_STRING("library", Bridge, library),
    DEFINE_PROP_STRING("options", Bridge, options),
};

/* A model's state is out of QEMU's sight, so a snapshot would be incomplete. */
static const VMStateDescription bridge_vmstate = {
    .name = TYPE_BRIDGE,
    .unmigratable = true,
};

static void bridge_class_init(ObjectClass *klass, void *data)
{
    DeviceClass *dc = DEVICE_CLASS(klass);

    dc->desc = "Hardware model in a shared library";
    dc->realize = bridge_realize;
    dc->hotpluggable = false;
    dc->vmsd = &bridge_vmstate;
    device_class_set_props(dc, bridge_properties);
    set_bit(DEVICE_CATEGORY_MISC, dc->categories);
    RESETTABLE_CLASS(klass)->phases.exit = bridge_reset_exit;
}

static const TypeInfo bridge_types[] = {
    {
        .name = TYPE_BRIDGE,
        .parent = TYPE_DEVICE,
        .instance_size = sizeof(Bridge),
        .class_init = bridge_class_init,
    },
};

DEFINE_TYPES(bridge_types)
