// One cell of the array: an INT8 multiplier and a 32-bit accumulator.
module mac (
    input  wire               clk,
    input  wire               clear,
    input  wire               enable,
    input  wire signed [ 7:0] a,
    input  wire signed [ 7:0] b,
    output reg signed  [31:0] sum
);
  wire signed [15:0] product = a * b;

  always @(posedge clk)
    if (clear) sum <= 0;
    else if (enable) sum <= sum + 32'(product);
endmodule
