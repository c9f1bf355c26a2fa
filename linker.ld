/*
 * The image. It is linked at 0 and relocates itself, so it runs at any page-aligned address.
 * Everything after .data takes no room in the file, and is counted in the header's image_size.
 * An image crate can change a size with -C link-arg=--defsym=NAME=BYTES.
 */

ENTRY(_start)

PROVIDE(FIRSTLIGHT_STACK = 128K);
PROVIDE(FIRSTLIGHT_EXCEPTION_STACK = 16K);
PROVIDE(FIRSTLIGHT_CORE_STACKS = 63 * 48K);
PROVIDE(FIRSTLIGHT_PAGE_TABLES = 512K);
PROVIDE(FIRSTLIGHT_KEPT_HEAP = 128K);
PROVIDE(FIRSTLIGHT_TEST_HEAP = 4M);

SECTIONS
{
    . = 0;
    .text : {
        __image_start = .;
        KEEP(*(.text.header))
        *(.text .text.*)
    }

    .rodata : ALIGN(4K) {
        __rodata_start = .;
        *(.rodata .rodata.*)
    }
    .note.gnu.build-id : {
        __build_note = .;
        KEEP(*(.note.gnu.build-id))
    }
    .rela.dyn : ALIGN(8) {
        __relocations_start = .;
        *(.rela .rela.*)
        __relocations_end = .;
    }
    .dynsym : { *(.dynsym) }
    .dynstr : { *(.dynstr) }
    .hash : { *(.hash) }
    .gnu.hash : { *(.gnu.hash) }
    .data.rel.ro : { *(.data.rel.ro .data.rel.ro.*) }
    .dynamic : { *(.dynamic) }
    .got : { *(.got .got.*) }
    linkme_FIRSTLIGHT_TESTS : { KEEP(*(linkme_FIRSTLIGHT_TESTS)) }
    linkm2_FIRSTLIGHT_TESTS : { KEEP(*(linkm2_FIRSTLIGHT_TESTS)) }
    linkme_FIRSTLIGHT_DRIVERS : { KEEP(*(linkme_FIRSTLIGHT_DRIVERS)) }
    linkm2_FIRSTLIGHT_DRIVERS : { KEEP(*(linkm2_FIRSTLIGHT_DRIVERS)) }

    .data : ALIGN(4K) {
        __data_start = .;
        *(.data .data.*)
    }
    .bss (NOLOAD) : ALIGN(16) {
        __bss_start = .;
        *(.bss .bss.*)
        . = ALIGN(4K);
        __bss_end = .;
    }

    .arenas (NOLOAD) : ALIGN(4K) {
        __page_tables = .;
        . += FIRSTLIGHT_PAGE_TABLES;
        __exception_guard = .;
        . += 4K + FIRSTLIGHT_EXCEPTION_STACK;
        __exception_stack_top = .;
        . += 4K + FIRSTLIGHT_STACK;
        __stack_top = .;
        . += FIRSTLIGHT_KEPT_HEAP;
        __test_heap = .;
        . += FIRSTLIGHT_TEST_HEAP;
        __core_stacks = .;
        . += FIRSTLIGHT_CORE_STACKS;
        __image_end = .;
    }

    /* The tests' names, for the host. */
    .firstlight.tests 0 (INFO) : { KEEP(*(.firstlight.tests)) }

    /DISCARD/ : { *(.eh_frame .eh_frame_hdr .interp .comment) }
}
