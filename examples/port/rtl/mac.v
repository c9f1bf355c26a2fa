// One cell of the array: an INT8 multiplier and a 32-bit accumulator that saturates.
module mac (
    input  wire               clk,
    input  wire               clear,
    input  wire               enable,
    input  wire signed [ 7:0] a,
    input  wire signed [ 7:0] b,
    output reg signed  [31:0] sum
);
  wire signed [15:0] product = a * b;
  wire signed [32:0] total = 33'(sum) + 33'(product);
  wire fits = total[32] == total[31];

  always @(posedge clk)
    if (clear) sum <= 0;
    else if (enable) sum <= fits ? total[31:0] : {total[32], {31{~total[32]}}};
endmodule
