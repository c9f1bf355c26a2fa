/*
 * A model that goes wrong where its option says. It claims to be firstlight's NPU, so that
 * `npu.identity` reads from it.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "firstlight-bridge.h"

static const FlHost *host;
static char mode[64];

static bool is(const char *name)
{
    return strcmp(mode, name) == 0;
}

__attribute__((destructor)) static void unload(void)
{
    if (is("crash-at-exit")) {
        raise(SIGSEGV);
    }
}

static void *create(const FlHost *bridge, const char *options, char *error, size_t error_size)
{
    static const uint8_t reg[16] = { [4] = 0x0b, [5] = 0x80, [14] = 0x10 };

    (void)error, (void)error_size;
    host = bridge;
    snprintf(mode, sizeof(mode), "%s", options);
    if (is("crash-in-create")) {
        raise(SIGSEGV);
    }
    host->add_window(host->ctx, "unruly", 0x0b800000, 0x1000);
    host->add_node(host->ctx, "/npu");
    host->set_property(host->ctx, "/npu", "compatible", "firstlight,npu", 15);
    host->set_property(host->ctx, "/npu", "reg", reg, sizeof(reg));
    return mode;
}

/* It also serves as the reset. It comes many times in each line of the log. */
static void deadline(void *state)
{
    static int said;

    (void)state;
    if (is("chatter,loudly") && host->now(host->ctx) < 1000000000) {
        printf("not ok %d chatter\n", ++said);
        fflush(stdout);
        host->set_deadline(host->ctx, host->now(host->ctx) + 2000);
    }
}

static FlAccess on_read(void *state, uint64_t address, uint32_t size, uint64_t *value)
{
    (void)state, (void)address, (void)size;
    if (is("exit")) {
        exit(0);
    } else if (is("abort")) {
        fputs("assertion in the RTL\n", stderr);
        abort();
    } else if (is("misuse")) {
        host->set_irq(host->ctx, 1, true);
    }
    *value = *(volatile uint64_t *)(uintptr_t)size;
    return FL_ACCESS_OK;
}

static FlAccess on_write(void *state, uint64_t address, uint32_t size, uint64_t value)
{
    return on_read(state, address, size, &value);
}

#ifndef ABI
#define ABI FL_BRIDGE_ABI
#endif

const FlModel firstlight_model = { ABI, create, deadline, on_read, on_write, deadline, NULL };
