// Runs the Verilog accelerator in QEMU's virtual time, and carries its DMA and its interrupt.
#pragma once

#include "Vmatmul.h"
#include "firstlight-bridge.h"

class Accelerator {
public:
    static constexpr uint32_t SPI = 200;

    explicit Accelerator(const FlHost *host) : host(host), rtl(one_thread(context))
    {
        rtl.dead_cells = 0;
    }

    // A fault: one MAC of the array never adds.
    void break_cell(int row, int column) { rtl.dead_cells = 1 << (4 * row + column); }

    void reset()
    {
        rtl.rst_n = 0;
        tick();
        rtl.rst_n = 1;
        settle();
    }

    uint32_t read(uint32_t offset)
    {
        catch_up();
        return peek(offset);
    }

    void write(uint32_t offset, uint32_t value)
    {
        catch_up();
        rtl.reg_address = offset;
        rtl.reg_wdata = value;
        rtl.reg_write = 1;
        tick();
        rtl.reg_write = 0;
        settle();
    }

    // Clocks the RTL up to the present. Nothing changes in it while it is idle, so that is skipped.
    void catch_up()
    {
        for (uint64_t now = host->now(host->ctx); time + PERIOD <= now; time += PERIOD) {
            if (!is_busy()) {
                time = now;
                break;
            }
            tick();
        }
        settle();
    }

private:
    // In nanoseconds: its clock's period, and the most that its interrupt can be late.
    static constexpr uint64_t PERIOD = 10, SLICE = 1000 * PERIOD;
    static constexpr uint32_t STATUS = 0x08, BUSY = 1;

    static VerilatedContext *one_thread(VerilatedContext &context)
    {
        context.threads(1);
        return &context;
    }

    uint32_t peek(uint32_t offset)
    {
        rtl.reg_address = offset;
        rtl.eval();
        return rtl.reg_rdata;
    }

    bool is_busy() { return peek(STATUS) & BUSY; }

    // One cycle of its clock, with the DMA that it asks for.
    void tick()
    {
        rtl.clk = 0;
        rtl.eval();
        if (rtl.dma_request && rtl.rst_n) {
            rtl.dma_error = rtl.dma_write
                                ? !host->dma_write(host->ctx, rtl.dma_address, &rtl.dma_wdata, 4)
                                : !host->dma_read(host->ctx, rtl.dma_address, &rtl.dma_rdata, 1);
        }
        rtl.clk = 1;
        rtl.eval();
    }

    // Passes its interrupt on, and asks to be called again while it has work.
    void settle()
    {
        host->set_irq(host->ctx, SPI, rtl.irq);
        host->set_deadline(host->ctx, is_busy() ? time + SLICE : FL_NEVER);
    }

    const FlHost *host;
    VerilatedContext context;
    Vmatmul rtl;
    uint64_t time = 0; // How far the RTL has been clocked.
};
