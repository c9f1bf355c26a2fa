/*
 * A model that lets the guest drive every call of the bridge's interface, and see what arrived.
 * Its options are WINDOW:MEMORY:SPI. guest/src/model.rs is its driver.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "firstlight-bridge.h"

#ifndef ABI
#define ABI FL_BRIDGE_ABI
#endif

#define MEMORY_SIZE (4 * FL_PAGE_SIZE)
#define PATTERN 0x8877665544332211u

/* An access at PROBE + 8 * N is recorded, and ends with the FlAccess N. */
#define PROBE 0x100
#define WINDOW_SIZE (PROBE + 8 * 4)

/* The 64-bit registers. */
enum {
    RESETS,
    SEEN_ADDRESS, /* The last probe, trapped access or cache operation... */
    SEEN_SIZE,
    SEEN_VALUE, /* ...and the value written, or the FlCacheOp. */
    MAKE_PLAIN, /* Write the address of a page. */
    MAKE_TRAPPED,
    FIRST_WORD, /* Of the memory's own bytes. */
    IRQ,
    NOW,
    ALARM,    /* Write a delay, after which IRQ rises, or FL_NEVER. */
    ALARMS,   /* How many have come. */
    LATENESS, /* Summed over them. */
    DMA_FROM,
    DMA_TO, /* A write copies 16 bytes. */
    DMA_OK,
    REGISTERS,
};

typedef struct Model {
    const FlHost *host;
    unsigned long long window, memory;
    unsigned spi;
    uint64_t *bytes;
    uint64_t alarm_time;
    uint64_t regs[REGISTERS];
} Model;

static void describe(Model *m)
{
    const FlHost *host = m->host;
    char path[64];

    snprintf(path, sizeof(path), "/probe@%llx", m->window);
    uint32_t phandle = host->add_node(host->ctx, path);
    uint8_t cell[] = { phandle >> 24, phandle >> 16, phandle >> 8, phandle };

    strcat(path, "/child");
    host->add_node(host->ctx, path);
    host->set_property(host->ctx, path, "owner", cell, sizeof(cell));
}

static void *create(const FlHost *host, const char *options, char *error, size_t error_size)
{
    Model *m = calloc(1, sizeof(*m));

    if (sscanf(options, "%llx:%llx:%u", &m->window, &m->memory, &m->spi) != 3) {
        snprintf(error, error_size, "\"%s\" is not WINDOW:MEMORY:SPI", options);
        free(m);
        return NULL;
    }
    m->host = host;
    m->bytes = memset(aligned_alloc(FL_PAGE_SIZE, MEMORY_SIZE), 0, MEMORY_SIZE);
    host->add_window(host->ctx, "probe-registers", m->window, WINDOW_SIZE);
    host->add_memory(host->ctx, "probe-memory", m->memory, MEMORY_SIZE, m->bytes);
    host->add_irq(host->ctx, m->spi);
    describe(m);
    return m;
}

static void reset(void *state)
{
    Model *m = state;

    m->regs[RESETS]++;
    m->host->set_irq(m->host->ctx, m->spi, true);
}

static void record(Model *m, uint64_t address, uint32_t size, uint64_t value)
{
    m->regs[SEEN_ADDRESS] = address;
    m->regs[SEEN_SIZE] = size;
    m->regs[SEEN_VALUE] = value;
}

static FlAccess probe(Model *m, uint64_t address, uint32_t size, uint64_t value)
{
    uint64_t offset = address - m->window;

    record(m, address, size, value);
    return offset < WINDOW_SIZE ? (offset - PROBE) / 8 : FL_ACCESS_OK;
}

static FlAccess on_read(void *state, uint64_t address, uint32_t size, uint64_t *value)
{
    Model *m = state;
    uint64_t reg = (address - m->window) / 8;

    if (reg >= REGISTERS) {
        *value = PATTERN;
        return probe(m, address, size, 0);
    }
    m->regs[NOW] = m->host->now(m->host->ctx);
    m->regs[FIRST_WORD] = m->bytes[0];
    *value = m->regs[reg];
    return FL_ACCESS_OK;
}

static FlAccess on_write(void *state, uint64_t address, uint32_t size, uint64_t value)
{
    Model *m = state;
    const FlHost *host = m->host;
    uint64_t reg = (address - m->window) / 8;
    uint8_t buffer[16];

    if (reg >= REGISTERS) {
        return probe(m, address, size, value);
    }
    m->regs[reg] = value;
    switch (reg) {
    case MAKE_PLAIN:
    case MAKE_TRAPPED:
        host->set_trapped(host->ctx, value, FL_PAGE_SIZE, reg == MAKE_TRAPPED);
        break;
    case IRQ:
        host->set_irq(host->ctx, m->spi, value);
        break;
    case ALARM:
        m->alarm_time = value == FL_NEVER ? FL_NEVER : host->now(host->ctx) + value;
        host->set_deadline(host->ctx, m->alarm_time);
        break;
    case DMA_TO:
        m->regs[DMA_OK] = host->dma_read(host->ctx, m->regs[DMA_FROM], buffer, sizeof(buffer)) &&
                          host->dma_write(host->ctx, value, buffer, sizeof(buffer));
        break;
    }
    return FL_ACCESS_OK;
}

static void deadline(void *state)
{
    Model *m = state;

    m->regs[ALARMS]++;
    m->regs[LATENESS] += m->host->now(m->host->ctx) - m->alarm_time;
    m->host->set_irq(m->host->ctx, m->spi, true);
}

static void cache_op(void *state, FlCacheOp op, uint64_t address, uint32_t line_size)
{
    record(state, address, line_size, op);
}

const FlModel firstlight_model = {
    .abi = ABI,
    .create = create,
    .reset = reset,
    .read = on_read,
    .write = on_write,
    .deadline = deadline,
    .cache_op = cache_op,
};
