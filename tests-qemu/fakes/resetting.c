/*
 * For the bridge: the watchdog of the Raspberry Pi or of DesignWare, which starts stopped, and resets
 * the machine when its time is up. The options are `pi` or `designware`. The latter counts at 24 MHz.
 */
#include <stdio.h>
#include <string.h>

#include "firstlight-bridge.h"

enum { BASE = 0x0b800000, DW_CONTROL = 0x00, DW_PERIOD = 0x04, DW_RESTART = 0x0c, PI_RESET = 0x1c, PI_TIME = 0x24 };

static const FlHost *bridge;
static bool is_pi, has_bitten;
static uint64_t control, period, loaded, started;

static void *create(const FlHost *host, const char *options, char *error, size_t error_size)
{
    (void)error, (void)error_size;
    bridge = host;
    is_pi = strcmp(options, "pi") == 0;
    host->add_window(host->ctx, "watchdog", BASE, 0x1000);
    return &control;
}

static void reset(void *state)
{
    (void)state;
    /* DesignWare's starts in the mode in which its first timeout only interrupts. */
    control = is_pi ? 0x102 : 2;
    period = loaded = has_bitten = 0;
}

static FlAccess on_read(void *state, uint64_t address, uint32_t size, uint64_t *value)
{
    (void)state, (void)size;
    *value = address - BASE == (is_pi ? PI_RESET : DW_CONTROL) ? control : 0;
    return FL_ACCESS_OK;
}

static FlAccess on_write(void *state, uint64_t address, uint32_t size, uint64_t value)
{
    (void)state, (void)size;
    uint64_t at = address - BASE, now = bridge->now(bridge->ctx);

    if (is_pi && value >> 24 != 0x5a) {
        return FL_ACCESS_OK;
    } else if (at == (is_pi ? PI_RESET : DW_CONTROL)) {
        control = value & 0xffffff;
    } else if (is_pi && at == PI_TIME) {
        started = now, loaded = (value & 0xfffff) * 1000000000 / 65536;
    } else if (!is_pi && at == DW_PERIOD) {
        period = value & 0xf;
    } else if (!is_pi && at == DW_RESTART && value == 0x76) {
        started = now, loaded = (1000ull << (16 + period)) / 24;
    }
    bool resets = is_pi ? (control & 0x30) == 0x20 : (control & 3) == 1;
    bridge->set_deadline(bridge->ctx, resets ? started + loaded : FL_NEVER);
    return FL_ACCESS_OK;
}

static void deadline(void *state)
{
    (void)state;
    fprintf(stderr, "reset after %llu s\n", (unsigned long long)(loaded / 1000000000));
    has_bitten = true;
}

bool firstlight_wants_reset(void *state)
{
    (void)state;
    return has_bitten;
}

const FlModel firstlight_model = {FL_BRIDGE_ABI, create, reset, on_read, on_write, deadline, NULL};
