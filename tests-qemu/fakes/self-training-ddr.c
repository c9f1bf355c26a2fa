/*
 * For the bridge: a DDR controller whose PHY trains itself, and 128 KiB of DRAM that answers only
 * after that. `image/src/ddr.rs` is its driver.
 *
 * Options: OHMS:WRONG_BITS:EVERY[:KIB]. Training fails with any other termination than OHMS. After one
 * training in EVERY, the DRAM reads with WRONG_BITS, in hex, set. It wraps around after KIB.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "firstlight-bridge.h"

#define DRAM 0x200000000ull
/* A write of the termination to TRAIN starts a training. */
enum { TRAIN = 0x0b000000, STATUS = TRAIN + 4, TRAINED = 1, FAILED = 2 };

static char dram[128 << 10];
static unsigned ohms, every, status, trainings, kib = 128;
static uint64_t wrong_bits;

static void *create(const FlHost *host, const char *options, char *error, size_t error_size)
{
    if (sscanf(options, "%u:%" SCNx64 ":%u:%u", &ohms, &wrong_bits, &every, &kib) < 3) {
        snprintf(error, error_size, "bad options");
        return NULL;
    }
    host->add_window(host->ctx, "controller", TRAIN, 0x1000);
    host->add_window(host->ctx, "dram", DRAM, sizeof dram);
    return dram;
}

static FlAccess on_read(void *state, uint64_t address, uint32_t size, uint64_t *value)
{
    (void)state;
    if (address == STATUS) {
        *value = status;
    } else if (address >= DRAM && status == TRAINED) {
        memcpy(value, &dram[address % (kib << 10)], size);
        *value |= trainings % every ? 0 : wrong_bits >> 8 * (address % 8);
    } else {
        return FL_ACCESS_BUS_ERROR;
    }
    return FL_ACCESS_OK;
}

static FlAccess on_write(void *state, uint64_t address, uint32_t size, uint64_t value)
{
    (void)state;
    if (address == TRAIN) {
        status = value == ohms ? TRAINED : FAILED;
        trainings++;
    } else if (address >= DRAM && status == TRAINED) {
        memcpy(&dram[address % (kib << 10)], &value, size);
    } else {
        return FL_ACCESS_BUS_ERROR;
    }
    return FL_ACCESS_OK;
}

const FlModel firstlight_model = {FL_BRIDGE_ABI, create, NULL, on_read, on_write, NULL, NULL};
