// Acme's chip behind firstlight's bridge: its address map, its device-tree nodes and its options.

#include <endian.h>

#include <cstdio>
#include <memory>
#include <sstream>
#include <string>
#include <vector>

#include "accelerator.h"
#include "ddr.h"
#include "power.h"
#include "uart.h"

namespace {

// Clear of firstlight's own SoC, so that both can be loaded.
constexpr uint32_t POWER = 0x0b80'0000, DDR = 0x0b80'1000, MATMUL = 0x0b80'2000, UART = 0x0b80'3000;
constexpr uint32_t WINDOW = 0x1000;

struct Soc {
    explicit Soc(const FlHost *host) : host(host), accelerator(host) {}

    const FlHost *host;
    bool accelerator_only = false;
    Accelerator accelerator;
    Power power;
    Ddr ddr;
    Uart uart;
};

class Node {
public:
    // A device with a window of registers.
    Node(const FlHost *host, const char *path, const std::string &compatible, uint32_t base)
        : host(host), path(path), phandle(host->add_node(host->ctx, path))
    {
        host->add_window(host->ctx, compatible.c_str(), base, WINDOW);
        host->set_property(host->ctx, path, "compatible", compatible.c_str(), compatible.size() + 1);
        set("reg", { 0, base, 0, WINDOW });
    }

    Node &set(const char *name, std::vector<uint32_t> cells)
    {
        for (uint32_t &cell : cells) {
            cell = htobe32(cell);
        }
        host->set_property(host->ctx, path, name, cells.data(), 4 * cells.size());
        return *this;
    }

    const FlHost *host;
    const char *path;
    uint32_t phandle;
};

void declare(Soc &soc)
{
    constexpr uint32_t SHARED = 0, LEVEL_HIGH = 4;
    soc.host->add_irq(soc.host->ctx, Accelerator::SPI);
    Node matmul(soc.host, "/matmul@b802000", "acme,matmul", MATMUL);
    matmul.set("interrupts", { SHARED, Accelerator::SPI, LEVEL_HIGH });
    if (soc.accelerator_only) {
        return;
    }
    Node power(soc.host, "/power-controller@b800000", "acme,power", POWER);
    power.set("#power-domain-cells", { 1 });
    matmul.set("power-domains", { power.phandle, Power::ACCELERATOR });

    soc.ddr.declare(soc.host);
    Node(soc.host, "/memory-controller@b801000", "acme,ddr", DDR)
        .set("reg", { 0, DDR, 0, WINDOW, Ddr::BASE >> 32, 0, 0, Ddr::SIZE })
        .set("power-domains", { power.phandle, Power::DDR });
    Node(soc.host, "/serial@b803000", "acme,uart", UART).set("clock-frequency", { Uart::CLOCK_HZ });
}

void *create(const FlHost *host, const char *options, char *error, size_t error_size)
{
    auto soc = std::make_unique<Soc>(host);
    std::istringstream words(options);
    for (std::string word; getline(words, word, ',');) {
        if (word == "accelerator-only") {
            soc->accelerator_only = true;
        } else if (word == "sagging-rail") {
            soc->power.sagging = true;
        } else if (word == "stuck-dq13") {
            soc->ddr.stuck_low = 1 << 13;
        } else {
            snprintf(error, error_size, "'%s' is not accelerator-only, sagging-rail or stuck-dq13",
                     word.c_str());
            return nullptr;
        }
    }
    declare(*soc);
    return soc.release();
}

void reset(void *state)
{
    Soc &soc = *static_cast<Soc *>(state);
    soc.accelerator.reset();
    if (!soc.accelerator_only) {
        soc.power.reset();
        soc.ddr.reset();
        soc.uart = Uart();
    }
}

// Registers take 32-bit accesses only, and a block answers only while its domain runs.
FlAccess access(Soc &soc, uint64_t address, uint32_t size, uint64_t *value, bool is_write)
{
    uint64_t now = soc.host->now(soc.host->ctx);
    uint64_t block = address / WINDOW * WINDOW;
    uint32_t offset = address % WINDOW;

    if (address >= Ddr::BASE) {
        return soc.ddr.access(address, size, value, is_write, now);
    } else if (size != 4) {
        return FL_ACCESS_BUS_ERROR;
    } else if (block == POWER) {
        is_write ? soc.power.write(offset, *value, now) : void(*value = soc.power.read(offset, now));
    } else if (block == UART) {
        is_write ? soc.uart.write(soc.host, offset, *value) : void(*value = soc.uart.read(offset));
    } else if (block == DDR && soc.power.runs(Power::DDR, now)) {
        is_write ? soc.ddr.write(offset, *value, now) : void(*value = soc.ddr.read(offset, now));
    } else if (block == MATMUL && offset < 0x100 &&
               (soc.accelerator_only || soc.power.runs(Power::ACCELERATOR, now))) {
        is_write ? soc.accelerator.write(offset, *value) : void(*value = soc.accelerator.read(offset));
    } else {
        return FL_ACCESS_BUS_ERROR;
    }
    return FL_ACCESS_OK;
}

FlAccess on_read(void *state, uint64_t address, uint32_t size, uint64_t *value)
{
    *value = 0;
    return access(*static_cast<Soc *>(state), address, size, value, false);
}

FlAccess on_write(void *state, uint64_t address, uint32_t size, uint64_t value)
{
    return access(*static_cast<Soc *>(state), address, size, &value, true);
}

void deadline(void *state)
{
    static_cast<Soc *>(state)->accelerator.catch_up();
}

} // namespace

const FlModel firstlight_model = { FL_BRIDGE_ABI, create, reset, on_read, on_write, deadline, nullptr };
