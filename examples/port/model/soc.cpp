// Acme's chip behind firstlight's bridge: its address map, its device-tree nodes, its options and its faults.

#include <endian.h>

#include <cstdio>
#include <memory>
#include <sstream>
#include <string>
#include <vector>

#include "accelerator.h"
#include "ddr.h"
#include "pcie.h"
#include "power.h"
#include "uart.h"

namespace {

// Clear of firstlight's own SoC, so that both can be loaded.
constexpr uint32_t POWER = 0x0b80'0000, MATMUL = 0x0b80'2000, UART = 0x0b80'3000;
constexpr uint32_t DDR[] = { 0x0b80'1000, 0x0b80'4000 }, PCIE = 0x0b80'5000;
constexpr uint64_t DRAM = 0x2'0000'0000;
constexpr uint32_t WINDOW = 0x1000;

struct Soc {
    explicit Soc(const FlHost *host) : host(host), accelerator(host) {}

    const FlHost *host;
    bool accelerator_only = false;
    Accelerator accelerator;
    Power power;
    Ddr ddr[2] = { Ddr(DRAM), Ddr(DRAM + Ddr::SIZE) };
    Pcie pcie;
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

    // A later node comes earlier in the tree, and tests take their buffers from the first controller.
    const char *paths[] = { "/memory-controller@b801000", "/memory-controller@b804000" };
    for (int index : { 1, 0 }) {
        uint32_t high = soc.ddr[index].base >> 32, low = soc.ddr[index].base;
        soc.ddr[index].declare(soc.host);
        Node(soc.host, paths[index], "acme,ddr", DDR[index])
            .set("reg", { 0, DDR[index], 0, WINDOW, high, low, 0, Ddr::SIZE })
            .set("power-domains", { power.phandle, Power::DDR });
    }
    Node(soc.host, "/pcie@b805000", "acme,pcie", PCIE);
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
            soc->ddr[0].stuck_low = 1 << 13;
        } else if (word == "ddr1-dead-lane") {
            soc->ddr[1].dead_lanes = 1 << 2;
        } else if (word == "pcie-dead-lane") {
            soc->pcie.dead_lanes = 1 << 3;
        } else if (word == "dead-mac") {
            soc->accelerator.break_cell(1, 2);
        } else {
            snprintf(error, error_size, "'%s' is neither accelerator-only nor a fault", word.c_str());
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
        soc.ddr[0].reset();
        soc.ddr[1].reset();
        soc.pcie.reset();
        soc.uart = Uart();
    }
}

// Registers take 32-bit accesses only, and a block answers only while its domain runs.
FlAccess access(Soc &soc, uint64_t address, uint32_t size, uint64_t *value, bool is_write)
{
    uint64_t now = soc.host->now(soc.host->ctx);
    uint64_t block = address / WINDOW * WINDOW;
    uint32_t offset = address % WINDOW;

    if (address >= DRAM) {
        return soc.ddr[(address - DRAM) / Ddr::SIZE].access(address, size, value, is_write, now);
    } else if (size != 4) {
        return FL_ACCESS_BUS_ERROR;
    } else if (block == POWER) {
        is_write ? soc.power.write(offset, *value, now) : void(*value = soc.power.read(offset, now));
    } else if (block == UART) {
        is_write ? soc.uart.write(soc.host, offset, *value) : void(*value = soc.uart.read(offset));
    } else if (block == PCIE) {
        is_write ? soc.pcie.write(offset, *value, now) : void(*value = soc.pcie.read(offset, now));
    } else if ((block == DDR[0] || block == DDR[1]) && soc.power.runs(Power::DDR, now)) {
        Ddr &ddr = soc.ddr[block == DDR[1]];
        is_write ? ddr.write(offset, *value, now) : void(*value = ddr.read(offset, now));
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

// What `firstlight faults run` injects, and what the suite has to say about each.
const char firstlight_faults[] = R"(
format = 1

[[fault]]
option = "sagging-rail"
meaning = "The memory's rail is 10 % low"
cause = "part=rail kind=low rail=vdd_mem"

[[fault]]
option = "stuck-dq13"
meaning = "A data line of the first DDR controller is held low"
test = "ddr.data_bus.ddr0"
cause = "part=data_line kind=stuck line=DQ13 level=0"

[[fault]]
option = "ddr1-dead-lane"
meaning = "A byte lane of the second DDR controller has no window"
test = "ddr.train.ddr1"
cause = "part=byte_lane kind=no_window lane=2"

[[fault]]
option = "pcie-dead-lane"
meaning = "One of the four PCIe lanes finds no receiver"
cause = "part=pcie_lane kind=dead lane=3"

[[fault]]
option = "dead-mac"
meaning = "One cell of the accelerator's array never adds"
cause = "part=mac_array kind=bad_cell mac_row=1 mac_column=2"
)";
