/*
 * A model's windows and memories, and the accesses to them.
 *
 * A memory is a window with an alias of its bytes laid over each run of plain pages.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "cpu.h"
#include "exec/address-spaces.h"
#include "qemu/bitmap.h"
#include "bridge.h"

/* An address space holds 4,096 sections, and a run costs two. This leaves half for the rest. */
#define MAX_PLAIN_RUNS 1024

typedef struct Window {
    Bridge *bridge;
    MemoryRegion io;
    uint64_t base;
    uint64_t size;
} Window;

typedef struct Memory {
    Window window;
    MemoryRegion ram;
    unsigned long *plain; /* One bit a page. */
    bool stale;           /* `plain` has changed since the aliases were laid. */
    GPtrArray *aliases;
    unsigned runs; /* How many of the aliases are enabled. */
} Memory;

/* The core that makes this access, or NULL for DMA and the debugger. */
static ARMCPU *requester(MemTxAttrs attrs)
{
    return current_cpu && !attrs.unspecified && !attrs.debug ? ARM_CPU(current_cpu) : NULL;
}

static MemTxResult window_access(Window *window, hwaddr offset, uint64_t *value, unsigned size,
                                 MemTxAttrs attrs, bool is_write)
{
    Bridge *bridge = window->bridge;
    ARMCPU *cpu = requester(attrs);
    uint64_t address = window->base + offset;
    FlAccess result;

    /* The model's own DMA has come back to it. */
    if (bridge->busy) {
        return MEMTX_ERROR;
    }
    /* The rest of an instruction whose earlier access hung. */
    if (cpu && cpu->env.bus_hung) {
        return MEMTX_OK;
    }

    bridge_enter(bridge);
    result = is_write ? bridge->model->write(bridge->state, address, size, *value)
                      : bridge->model->read(bridge->state, address, size, value);
    bridge_leave(bridge);

    if (result > FL_ACCESS_HANG) {
        bridge_fatal(bridge, "gave the unknown result %u for an access at 0x%" PRIx64, result,
                     address);
    }
    if (result == FL_ACCESS_OK) {
        return MEMTX_OK;
    }
    if (result == FL_ACCESS_BUS_ERROR || !cpu) {
        return MEMTX_ERROR;
    }
    if (result == FL_ACCESS_SERROR) {
        cpu_interrupt(CPU(cpu), CPU_INTERRUPT_SERR);
    } else {
        bridge_hang(cpu);
    }
    return MEMTX_OK;
}

static MemTxResult window_read(void *opaque, hwaddr offset, uint64_t *value, unsigned size,
                               MemTxAttrs attrs)
{
    *value = 0;
    return window_access(opaque, offset, value, size, attrs, false);
}

static MemTxResult window_write(void *opaque, hwaddr offset, uint64_t value, unsigned size,
                                MemTxAttrs attrs)
{
    return window_access(opaque, offset, &value, size, attrs, true);
}

static const MemoryRegionOps window_ops = {
    .read_with_attrs = window_read,
    .write_with_attrs = window_write,
    .endianness = DEVICE_LITTLE_ENDIAN,
    .valid = { .min_access_size = 1, .max_access_size = 8 },
    .impl = { .min_access_size = 1, .max_access_size = 8 },
};

static void map_window(Window *window, Bridge *bridge, const char *name, uint64_t base,
                       uint64_t size)
{
    /* The Secure view, where there is one, holds the other and some devices of its own. */
    MemoryRegion *view = ARM_CPU(first_cpu)->secure_memory ?: get_system_memory();
    MemoryRegion *other;

    if (size == 0 || base + size < base) {
        bridge_fatal(bridge, "%s at 0x%" PRIx64 " cannot have size 0x%" PRIx64, name, base, size);
    }
    other = memory_region_find(view, base, size).mr;
    if (other) {
        bridge_fatal(bridge, "%s at 0x%" PRIx64 "..0x%" PRIx64 " overlaps %s", name, base,
                     base + size, memory_region_name(other));
    }

    window->bridge = bridge;
    window->base = base;
    window->size = size;
    memory_region_init_io(&window->io, OBJECT(bridge), &window_ops, window, name, size);
    /* `busy` does this job, for every kind of callback and without a warning. */
    window->io.disable_reentrancy_guard = true;
    memory_region_add_subregion(get_system_memory(), base, &window->io);
}

void bridge_add_window(void *ctx, const char *name, uint64_t base, uint64_t size)
{
    map_window(g_new0(Window, 1), bridge_for_declaration(ctx, "add_window"), name, base, size);
}

void bridge_add_memory(void *ctx, const char *name, uint64_t base, uint64_t size, void *bytes)
{
    Bridge *bridge = bridge_for_declaration(ctx, "add_memory");
    Memory *memory = g_new0(Memory, 1);

    if (!bytes || (base | size | (uintptr_t)bytes) % FL_PAGE_SIZE) {
        bridge_fatal(bridge, "the base, size and bytes of %s must be whole pages", name);
    }
    map_window(&memory->window, bridge, name, base, size);
    memory_region_init_ram_ptr(&memory->ram, OBJECT(bridge), name, size, bytes);
    memory->plain = bitmap_new(size / FL_PAGE_SIZE);
    memory->aliases = g_ptr_array_new();
    bridge->memories = g_slist_prepend(bridge->memories, memory);
}

static Memory *find_pages(Bridge *bridge, uint64_t address, uint64_t size)
{
    for (GSList *item = bridge->memories; item; item = item->next) {
        Memory *memory = item->data;
        uint64_t offset = address - memory->window.base;

        if (offset <= memory->window.size && size <= memory->window.size - offset &&
            (address | size) % FL_PAGE_SIZE == 0) {
            return memory;
        }
    }
    bridge_fatal(bridge, "set_trapped on 0x%" PRIx64 "..0x%" PRIx64
                 ", which is not whole pages of one of its memories", address, address + size);
}

void bridge_set_trapped(void *ctx, uint64_t address, uint64_t size, bool trapped)
{
    Memory *memory = find_pages(bridge_for_service(ctx, "set_trapped"), address, size);
    unsigned long first = (address - memory->window.base) / FL_PAGE_SIZE;
    unsigned long count = size / FL_PAGE_SIZE;
    unsigned long end = first + count;

    if (trapped) {
        memory->stale |= find_next_bit(memory->plain, end, first) < end;
        bitmap_clear(memory->plain, first, count);
    } else {
        memory->stale |= find_next_zero_bit(memory->plain, end, first) < end;
        bitmap_set(memory->plain, first, count);
    }
}

/* Lays the memory's next alias. Old ones are reused, since a region is slow to destroy. */
static void lay_alias(Memory *memory, uint64_t offset, uint64_t size)
{
    MemoryRegion *alias;

    if (memory->runs == memory->aliases->len) {
        alias = g_new0(MemoryRegion, 1);
        memory_region_init_alias(alias, OBJECT(memory->window.bridge), "plain", &memory->ram,
                                 offset, size);
        memory_region_add_subregion(&memory->window.io, offset, alias);
        g_ptr_array_add(memory->aliases, alias);
    }
    alias = memory->aliases->pdata[memory->runs++];
    memory_region_set_alias_offset(alias, offset);
    memory_region_set_size(alias, size);
    memory_region_set_address(alias, offset);
    memory_region_set_enabled(alias, true);
}

static void lay_aliases(Memory *memory)
{
    static unsigned runs_in_machine;
    unsigned long pages = memory->window.size / FL_PAGE_SIZE;
    unsigned long first, end = 0;

    memory_region_transaction_begin();
    runs_in_machine -= memory->runs;
    while (memory->runs) {
        memory_region_set_enabled(memory->aliases->pdata[--memory->runs], false);
    }
    while ((first = find_next_bit(memory->plain, pages, end)) < pages) {
        if (++runs_in_machine > MAX_PLAIN_RUNS) {
            bridge_fatal(memory->window.bridge, "more than %d separate runs of plain pages",
                         MAX_PLAIN_RUNS);
        }
        end = find_next_zero_bit(memory->plain, pages, first);
        lay_alias(memory, first * FL_PAGE_SIZE, (end - first) * FL_PAGE_SIZE);
    }
    memory_region_transaction_commit();
}

static void lay_aliases_after_instruction(CPUState *cs, run_on_cpu_data memory)
{
    lay_aliases(memory.host_ptr);
}

void bridge_update_map(Bridge *bridge)
{
    for (GSList *item = bridge->memories; item; item = item->next) {
        Memory *memory = item->data;

        if (!memory->stale) {
            continue;
        }
        memory->stale = false;
        /* An instruction's later accesses use TLB entries that index the present map. */
        if (current_cpu && current_cpu->running) {
            async_run_on_cpu(current_cpu, lay_aliases_after_instruction,
                             RUN_ON_CPU_HOST_PTR(memory));
        } else {
            lay_aliases(memory);
        }
    }
}
