// Acme's power controller: three rails, two domains, and an ADC that measures one thing at a time.
#pragma once

#include <cstdint>

class Power {
public:
    enum Domain { DDR, ACCELERATOR };

    bool sagging = false; // A fault: the memory's rail is 10 % low.

    void reset() { enabled = switched_on = released = 0; }

    // Whether a domain is powered, and out of reset. Domain N is on rail N + 1.
    bool runs(Domain domain, uint64_t now) const
    {
        return (good(now) >> 1 & switched_on & released) >> domain & 1;
    }

    uint32_t read(uint32_t offset, uint64_t now) const
    {
        switch (offset) {
        case ENABLE: return enabled;
        case GOOD: return good(now);
        case ADC: return now < converted_at ? 0 : ADC_VALID | measure(now);
        case DOMAIN_ON: return switched_on;
        case DOMAIN_RUN: return released;
        default: return 0; // Also BROWN_OUT: this supply never has one.
        }
    }

    void write(uint32_t offset, uint32_t value, uint64_t now)
    {
        switch (offset) {
        case ENABLE:
            for (uint32_t rail = 0; rail < RAILS; rail++) {
                if ((value & ~enabled) >> rail & 1) {
                    good_at[rail] = now + RAMP;
                }
            }
            enabled = value;
            break;
        case ADC:
            channel = value;
            converted_at = now + CONVERSION;
            break;
        case DOMAIN_ON: switched_on = value; break;
        case DOMAIN_RUN: released = value; break;
        }
    }

private:
    enum { ENABLE = 0x00, GOOD = 0x04, ADC = 0x08, BROWN_OUT = 0x0c, DOMAIN_ON = 0x10, DOMAIN_RUN = 0x14 };
    static constexpr uint32_t RAILS = 3, THERMOMETER = 7, ADC_VALID = 1u << 31;
    static constexpr uint64_t RAMP = 40'000, CONVERSION = 2'000; // In nanoseconds.

    uint32_t good(uint64_t now) const
    {
        uint32_t bits = 0;
        for (uint32_t rail = 0; rail < RAILS; rail++) {
            bits |= (now >= good_at[rail]) << rail;
        }
        return bits & enabled;
    }

    // Half-millivolts, or kelvins.
    uint32_t measure(uint64_t now) const
    {
        const uint32_t millivolts[RAILS] = { 903, sagging ? 1080u : 1196u, 752 };
        if (channel == THERMOMETER) {
            return 314;
        }
        return channel < RAILS && good(now) >> channel & 1 ? 2 * millivolts[channel] : 0;
    }

    uint32_t enabled = 0, switched_on = 0, released = 0, channel = 0;
    uint64_t good_at[RAILS] = {}, converted_at = 0;
};
