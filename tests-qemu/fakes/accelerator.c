/*
 * For the bridge: an accelerator that is as unlike ours as the trait allows. It takes only small jobs
 * with round sides, refuses all others, and has 24-bit sums. Its option is a fault.
 */
#include <endian.h>
#include <string.h>

#include "firstlight-bridge.h"

#define BASE 0x0b900000
#define SPI 210
enum { M, N, K, A, B, C, START, STATUS, REGISTERS }; /* Each has 64 bits. */
enum { WITH_INTERRUPT = 2 };                         /* In START */
enum { DONE = 1, REFUSED = 2 };                      /* In STATUS, which any write clears */
enum { TILE = 8, MAX_SIDE = 32, MAX_K = 1024, LIMIT = 1 << 23 };

static const FlHost *bridge;
static uint64_t registers[REGISTERS];
static char fault[32];

static bool has(const char *name)
{
    return !strcmp(fault, name);
}

static void *create(const FlHost *host, const char *options, char *error, size_t error_size)
{
    const char *path = "/accelerator@b900000", compatible[] = "test,accelerator";
    uint32_t reg[] = { 0, htobe32(BASE), 0, htobe32(FL_PAGE_SIZE) };
    uint32_t interrupts[] = { 0, htobe32(SPI), htobe32(4) };

    (void)error, (void)error_size;
    bridge = host;
    memccpy(fault, options, 0, sizeof(fault) - 1);
    host->add_window(host->ctx, "accelerator", BASE, FL_PAGE_SIZE);
    host->add_irq(host->ctx, SPI);
    host->add_node(host->ctx, path);
    host->set_property(host->ctx, path, "compatible", compatible, sizeof(compatible));
    host->set_property(host->ctx, path, "reg", reg, sizeof(reg));
    host->set_property(host->ctx, path, "interrupts", interrupts, sizeof(interrupts));
    return registers;
}

static int32_t result(const int8_t *a, const int8_t *b, uint64_t row, uint64_t column)
{
    int32_t sum = 0;

    for (uint64_t term = 0; term < registers[K]; term++) {
        int32_t left = a[row * registers[K] + term], right = b[term * registers[N] + column];
        sum += left * (has("unsigned") ? right & 0xff : right) + (has("pair") && left == 37 && right == -90);
    }
    sum += (has("cell") && row % TILE == 2 && column % TILE == 5) || (has("row") && row % TILE == 3) ||
           (has("shape") && registers[M] == 28 && row == 25);
    if (has("wraps")) {
        return ((sum + LIMIT) & (2 * LIMIT - 1)) - LIMIT;
    }
    return sum < -LIMIT ? -LIMIT : sum >= LIMIT ? LIMIT - 1 : sum;
}

static bool run(void)
{
    static int8_t a[MAX_SIDE * MAX_K], b[MAX_K * MAX_SIDE];
    static int32_t c[MAX_SIDE * MAX_SIDE];
    static unsigned full_jobs;
    uint64_t m = registers[M], n = registers[N], k = registers[K];
    uint64_t mask = has("address-bit") ? ~(1ull << 24) : ~0ull;

    if (m - 1 >= MAX_SIDE || n - 1 >= MAX_SIDE || k - 1 >= MAX_K || m % 4 || n % 8 || k % 16 ||
        (has("top-page") && registers[C] >= 0x47fff000) ||
        !bridge->dma_read(bridge->ctx, registers[A] & mask, a, m * k) ||
        !bridge->dma_read(bridge->ctx, registers[B], b, k * n)) {
        return false;
    }
    for (uint64_t at = 0; at < m * n; at++) {
        c[at] = result(a, b, at / n, at % n);
    }
    full_jobs = m * n == MAX_SIDE * MAX_SIDE && k == 64 ? full_jobs + 1 : 0;
    c[77] ^= has("hot") && full_jobs == 20;
    if (m == 4 && (has("far-write") || has("writes-input"))) {
        bridge->dma_write(bridge->ctx, has("far-write") ? registers[C] + 4096 : registers[B], "stray", 5);
    }
    return bridge->dma_write(bridge->ctx, registers[C], c, 4 * m * n);
}

static FlAccess on_read(void *state, uint64_t address, uint32_t size, uint64_t *value)
{
    (void)state, (void)size;
    *value = registers[(address - BASE) / 8 % REGISTERS];
    return FL_ACCESS_OK;
}

static FlAccess on_write(void *state, uint64_t address, uint32_t size, uint64_t value)
{
    static unsigned interrupts;
    uint64_t index = (address - BASE) / 8 % REGISTERS;

    (void)state, (void)size;
    registers[index] = index == STATUS ? has("restless") : value;
    if (index == START) {
        registers[STATUS] = run() ? DONE : REFUSED;
        if (value & WITH_INTERRUPT && !(has("lost-interrupt") && ++interrupts == 9)) {
            bridge->set_irq(bridge->ctx, SPI, true);
        }
    } else if (index == STATUS && !has("stuck-interrupt")) {
        bridge->set_irq(bridge->ctx, SPI, false);
    }
    return FL_ACCESS_OK;
}

const FlModel firstlight_model = { FL_BRIDGE_ABI, create, NULL, on_read, on_write, NULL, NULL };

/* The first entry is right. The suite passes with the second, and the third names the wrong test. */
const char firstlight_faults[] =
    "format = 1\n"
    "[[fault]]\n option = 'wraps'\n cause = 'part=mac_array kind=wraps'\n"
    "[[fault]]\n option = 'harmless'\n test = 'matmul.*'\n"
    "[[fault]]\n option = 'far-write'\n test = 'matmul.engine_shapes'\n";
