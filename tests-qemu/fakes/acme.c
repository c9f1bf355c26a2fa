/*
 * For the bridge: the devices that the manual's example drivers are written for. Each has a page
 * from BASE on, in the order of the enum.
 */
#include <stdio.h>
#include <sys/mman.h>

#include "firstlight-bridge.h"

#define BASE 0x0b000000
#define DRAM 0x80000000
#define DRAM_SIZE 0x40000000
enum { VOLTAGE_MONITOR, CLOCK_METER, LPDDR, WATCHDOG, FUSES, DEVICES };
enum { TRAINED = 2 };

static const FlHost *bridge;
static uint32_t registers[DEVICES] = {
    [VOLTAGE_MONITOR] = 803, [CLOCK_METER] = 400001, [WATCHDOG] = 1, [FUSES] = 0x1234,
};
static bool fed;

static void *create(const FlHost *host, const char *options, char *error, size_t error_size)
{
    void *dram = mmap(NULL, DRAM_SIZE, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    (void)options;
    if (dram == MAP_FAILED) {
        snprintf(error, error_size, "no room for the DRAM");
        return NULL;
    }
    bridge = host;
    host->add_window(host->ctx, "devices", BASE, DEVICES * FL_PAGE_SIZE);
    host->add_memory(host->ctx, "dram", DRAM, DRAM_SIZE, dram);
    return registers;
}

/* The DRAM's pages stay trapped, and so give bus errors, until the PHY has trained. */
static FlAccess on_read(void *state, uint64_t address, uint32_t size, uint64_t *value)
{
    (void)state, (void)size;
    if (address >= DRAM) {
        return FL_ACCESS_BUS_ERROR;
    }
    *value = registers[(address - BASE) / FL_PAGE_SIZE];
    return FL_ACCESS_OK;
}

static FlAccess on_write(void *state, uint64_t address, uint32_t size, uint64_t value)
{
    (void)state, (void)size;
    if (address == BASE + LPDDR * FL_PAGE_SIZE && value == 1) {
        registers[LPDDR] = TRAINED;
        bridge->set_trapped(bridge->ctx, DRAM, DRAM_SIZE, false);
    } else if (address == BASE + WATCHDOG * FL_PAGE_SIZE + 4) {
        fputs(fed ? "" : "the watchdog was fed\n", stderr);
        fed = true;
    } else {
        return FL_ACCESS_BUS_ERROR;
    }
    return FL_ACCESS_OK;
}

const FlModel firstlight_model = {FL_BRIDGE_ABI, create, NULL, on_read, on_write, NULL, NULL};
