// Acme's accelerator: C = A B, with INT8 operands and INT32 results, all row-major in memory.
// It works through C in tiles of 4 by 4, and fetches each operand by DMA, a byte at a time.
module matmul (
    input wire clk,
    input wire rst_n,

    // The registers. A read is combinational; a write takes one cycle.
    input  wire        reg_write,
    input  wire [ 7:0] reg_address,
    input  wire [31:0] reg_wdata,
    output reg  [31:0] reg_rdata,

    // DMA: reads of a byte and writes of a word, each answered in the cycle of its request.
    output wire        dma_request,
    output wire        dma_write,
    output wire [63:0] dma_address,
    output wire [31:0] dma_wdata,
    input  wire [ 7:0] dma_rdata,
    input  wire        dma_error,

    output wire irq,

    // For injecting a fault: the cells that never add. It is tied to 0 on the chip.
    input wire [15:0] dead_cells
);
  localparam [7:0] ID = 8'h00,  // 0xac3e0001
  COMMAND = 8'h04,  // Bit 0 starts a job, and bit 1 abandons it.
  STATUS = 8'h08,  // Bit 0 busy, 1 done, 2 bus error. Writing 1 clears the last two.
  IRQ_ENABLE = 8'h0c,  // The bits of STATUS that raise the interrupt.
  M = 8'h10, N = 8'h14, K = 8'h18,  // A is M by K, and B is K by N. M and N have 16 bits, and K has 20.
  A = 8'h20, B = 8'h28, C = 8'h30,  // Addresses: the low word, then the high one.
  CYCLES = 8'h38, BYTES = 8'h3c;  // What the latest job took and moved.

  localparam [1:0] IDLE = 0, LOAD = 1, MULTIPLY = 2, STORE = 3;

  reg [1:0] state;
  reg [2:1] flags, irq_enable;
  reg [15:0] m, n;
  reg [19:0] k;
  reg [63:0] a, b, c;
  reg [31:0] cycles, bytes;

  // The tile's corner, how far its sums have come, and the operand or result that is being moved.
  reg [16:0] top, left;
  reg [19:0] depth;
  reg [3:0] step;
  // Four bytes of a column of A, then four of a row of B.
  reg [7:0] operands[8];
  wire [31:0] sums[16];

  wire loads_a = state == LOAD && !step[2];
  wire loads_b = state == LOAD && step[2];
  wire [1:0] row_in_tile = state == STORE ? step[3:2] : step[1:0];
  wire [63:0] row = 64'(top) + 64'(row_in_tile);
  wire [63:0] column = 64'(left) + 64'(step[1:0]);
  wire has_row = row < 64'(m), has_column = column < 64'(n);
  wire tile_ends = state == STORE && step == 15;

  assign dma_write = state == STORE;
  assign dma_request = loads_a && has_row || loads_b && has_column
      || dma_write && has_row && has_column;
  assign dma_address = loads_a ? a + row * k + 64'(depth)
      : loads_b ? b + 64'(depth) * n + column : c + 4 * (row * n + column);
  assign dma_wdata = sums[step];
  assign irq = |(flags & irq_enable);

  for (genvar i = 0; i < 16; i++) begin : cells
    mac unit (
        .clk,
        .clear(state == IDLE || tile_ends),
        .enable(state == MULTIPLY && !dead_cells[i]),
        .a(operands[i/4]),
        .b(operands[4+i%4]),
        .sum(sums[i])
    );
  end

  always @*
    case (reg_address)
      ID: reg_rdata = 32'hac3e_0001;
      STATUS: reg_rdata = 32'({flags, state != IDLE});
      IRQ_ENABLE: reg_rdata = 32'({irq_enable, 1'b0});
      CYCLES: reg_rdata = cycles;
      BYTES: reg_rdata = bytes;
      default: reg_rdata = 0;
    endcase

  always @(posedge clk) begin
    if (state != IDLE) cycles <= cycles + 1;
    if (dma_request) bytes <= bytes + (dma_write ? 4 : 1);

    case (state)
      LOAD: begin
        operands[step[2:0]] <= dma_request ? dma_rdata : 0;
        step <= step == 7 ? 0 : step + 1;
        if (step == 7) state <= MULTIPLY;
      end
      MULTIPLY: begin
        depth <= depth == k - 1 ? 0 : depth + 1;
        state <= depth == k - 1 ? STORE : LOAD;
      end
      STORE: step <= step + 1;
      default: ;
    endcase
    if (tile_ends) begin
      state <= LOAD;
      if (left + 4 < 17'(n)) left <= left + 4;
      else if (top + 4 < 17'(m)) {top, left} <= {top + 17'd4, 17'd0};
      else {state, flags[1]} <= {IDLE, 1'b1};
    end
    if (dma_request && dma_error) {state, flags} <= {IDLE, 2'b10};

    if (reg_write)
      case (reg_address)
        COMMAND:
        if (reg_wdata[1]) state <= IDLE;
        else if (reg_wdata[0] && state == IDLE) begin
          {top, left, depth, step, cycles, bytes, flags} <= 0;
          state <= LOAD;
        end
        STATUS: flags <= flags & ~reg_wdata[2:1];
        IRQ_ENABLE: irq_enable <= reg_wdata[2:1];
        M: m <= reg_wdata[15:0];
        N: n <= reg_wdata[15:0];
        K: k <= reg_wdata[19:0];
        A: a[31:0] <= reg_wdata;
        B: b[31:0] <= reg_wdata;
        C: c[31:0] <= reg_wdata;
        A + 4: a[63:32] <= reg_wdata;
        B + 4: b[63:32] <= reg_wdata;
        C + 4: c[63:32] <= reg_wdata;
        default: ;
      endcase

    if (!rst_n) {state, flags, irq_enable} <= 0;
  end
endmodule
