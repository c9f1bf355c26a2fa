// The link of Acme's PCIe controller, with a card of four lanes in its slot.
#pragma once

#include <cstdint>

class Pcie {
public:
    uint32_t dead_lanes = 0; // A fault: these lanes find no receiver.

    void reset() { up_at = NEVER; }

    uint32_t read(uint32_t offset, uint64_t now) const
    {
        return offset == STATUS && now >= up_at ? UP | (ALL_LANES & ~dead_lanes) << LANES_SHIFT : 0;
    }

    void write(uint32_t offset, uint32_t value, uint64_t now)
    {
        if (offset == CONTROL) {
            up_at = value & TRAIN ? now + TRAINING : NEVER;
        }
    }

private:
    enum { CONTROL = 0x00, STATUS = 0x04 };
    static constexpr uint32_t TRAIN = 1, UP = 1, ALL_LANES = 0xf, LANES_SHIFT = 4;
    static constexpr uint64_t TRAINING = 300'000, NEVER = UINT64_MAX; // In nanoseconds.

    uint64_t up_at = NEVER;
};
