/* QEMU puts the device tree below this, and loads every section again at each reset. */
ENTRY(_start)

SECTIONS {
    . = 0x40200000;
    .text : { *(.text .text.*) }
    .rodata : { *(.rodata .rodata.*) }
    .data : { *(.data .data.* .bss .bss.*) }

    /* 64 KiB for each of two cores, core 0's on top. */
    . = ALIGN(16) + 2 * 64K;
    stacks_top = .;
}
