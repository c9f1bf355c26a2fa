// Acme's UART, as it comes out of reset: its pin is not connected, and it has no baud rate.
// It can only send. QEMU's own UART stands for the terminal, which listens at 115,200 baud.
#pragma once

#include <cstdlib>

#include "firstlight-bridge.h"

struct Uart {
    enum { DATA = 0x00, STATUS = 0x04, DIVISOR = 0x08, PIN_MUX = 0x100 };
    static constexpr uint32_t IDLE = 1, CLOCK_HZ = 50'000'000, TERMINAL_BAUD = 115'200;
    static constexpr uint64_t TERMINAL = 0x0900'0000;

    uint32_t divisor = 0, pin_mux = 0;

    uint32_t read(uint32_t offset) const { return offset == STATUS ? IDLE : 0; }

    void write(const FlHost *host, uint32_t offset, uint32_t value)
    {
        if (offset == DIVISOR) {
            divisor = value & 0xffff;
        } else if (offset == PIN_MUX) {
            pin_mux = value;
        } else if (offset == DATA && pin_mux == 1 && divisor != 0) {
            int error = int(CLOCK_HZ / 8 / divisor - TERMINAL_BAUD);
            uint32_t received = abs(error) < int(TERMINAL_BAUD / 25) ? value : 0xff;
            host->dma_write(host->ctx, TERMINAL, &received, sizeof(received));
        }
    }
};
