// One of Acme's two DDR controllers, and its DRAM: a 32-bit bus, whose four byte lanes software has to train.
#pragma once

#include <cstdlib>
#include <cstring>

#include "firstlight-bridge.h"

class Ddr {
public:
    static constexpr uint64_t SIZE = 64 << 20;

    explicit Ddr(uint64_t base) : base(base) {}

    const uint64_t base;
    uint32_t stuck_low = 0;  // A fault: these data lines always read 0.
    uint32_t dead_lanes = 0; // A fault: these byte lanes read wrong at every delay.

    void declare(const FlHost *host)
    {
        this->host = host;
        bytes = static_cast<uint8_t *>(memset(aligned_alloc(FL_PAGE_SIZE, SIZE), 0, SIZE));
        host->add_memory(host->ctx, "acme-dram", base, SIZE, bytes);
    }

    void reset() { enter(OFF); }

    uint32_t read(uint32_t offset, uint64_t now) const
    {
        return offset == MODE ? (now < ready_at ? OFF : mode) : offset == DELAYS ? delays : 0;
    }

    void write(uint32_t offset, uint32_t value, uint64_t now)
    {
        if (offset == MODE && value <= RUN) {
            ready_at = mode == OFF ? now + INITIALISATION : ready_at;
            enter(value);
        } else if (offset == DELAYS && mode == TRAIN) {
            delays = value;
        }
    }

    // An access to the DRAM, while it is anything but trained and healthy.
    FlAccess access(uint64_t address, uint32_t size, uint64_t *value, bool is_write, uint64_t now)
    {
        if (read(MODE, now) == OFF) {
            return FL_ACCESS_BUS_ERROR;
        } else if (is_write) {
            memcpy(&bytes[address - base], value, size);
            return FL_ACCESS_OK;
        }
        for (uint32_t at = 0; at < size; at++) {
            uint32_t lane = (address + at) % LANES;
            uint8_t byte = bytes[address - base + at] ^ (is_in_window(lane) ? 0 : 0xff);
            *value |= uint64_t(byte & ~(stuck_low >> 8 * lane) & 0xff) << 8 * at;
        }
        return FL_ACCESS_OK;
    }

private:
    enum { MODE = 0x00, DELAYS = 0x04 };
    static constexpr uint32_t OFF = 0, TRAIN = 1, RUN = 2, LANES = 4;
    static constexpr uint64_t INITIALISATION = 100'000; // In nanoseconds.

    bool is_in_window(uint32_t lane) const
    {
        const uint32_t first[LANES] = { 5, 9, 14, 11 }, width = 11;
        return (delays >> 8 * lane & 0xff) - first[lane] < width && !(dead_lanes >> lane & 1);
    }

    // Once nothing can go wrong, QEMU gets the bytes as plain RAM, which is far faster.
    void enter(uint32_t next)
    {
        mode = next;
        bool is_plain = mode == RUN && !stuck_low;
        for (uint32_t lane = 0; lane < LANES; lane++) {
            is_plain &= is_in_window(lane);
        }
        host->set_trapped(host->ctx, base, SIZE, !is_plain);
    }

    const FlHost *host = nullptr;
    uint8_t *bytes = nullptr;
    uint32_t mode = OFF, delays = 0;
    uint64_t ready_at = 0;
};
