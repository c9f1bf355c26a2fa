/*
 * The image. It is linked at 0 and relocates itself, so it runs at any page-aligned address.
 * Everything after .data takes no room in the file, and is counted in the header's image_size.
 * An image crate can change a size with --defsym=NAME=BYTES, ahead of this script's -T.
 * boot/build.rs defines FIRST_SILICON, and firmware/build.rs may define SEVERAL_DEVICES.
 */

ENTRY(_start)

PROVIDE(FIRSTLIGHT_STACK = FIRST_SILICON ? 16K : 128K);
PROVIDE(FIRSTLIGHT_EXCEPTION_STACK = FIRST_SILICON ? 4K : 16K);
PROVIDE(FIRSTLIGHT_CORE_STACKS = FIRST_SILICON ? 0 : 63 * 48K);
PROVIDE(FIRSTLIGHT_PAGE_TABLES = FIRST_SILICON ? 8K : 512K);
PROVIDE(FIRSTLIGHT_KEPT_HEAP = FIRST_SILICON ? (DEFINED(SEVERAL_DEVICES) ? 8K : 4K) : 128K);
PROVIDE(FIRSTLIGHT_TEST_HEAP = FIRST_SILICON ? 8K : 4M);
/* The most that a first-silicon build may take, with its device tree. */
PROVIDE(FIRSTLIGHT_SRAM = 256K);

SECTIONS
{
    . = 0;
    .text : {
        __image_start = .;
        KEEP(*(.text.header))
        /* The PE header is at 2 KiB. UEFI runs no code in its page. */
        . = ALIGN(FIRST_SILICON ? 4 : 2K);
        KEEP(*(.text.pe_header))
        . = ALIGN(FIRST_SILICON ? 4 : 4K);
        KEEP(*(.text.options_copy))
        /* The tables of vectors are aligned to 2 KiB. In this order, they leave little gap. */
        *(.text.firstlight_levels)
        *(.text.firstlight_upper_vectors)
        *(.text.firstlight_vectors)
        *(.text .text.*)
    }

    .rodata : ALIGN(FIRST_SILICON ? 16 : 4K) {
        __rodata_start = .;
        *(.rodata .rodata.*)
    }
    .note.gnu.build-id : {
        __build_note = .;
        KEEP(*(.note.gnu.build-id))
    }
    .relr.dyn : ALIGN(8) {
        __relocations_start = .;
        *(.relr.dyn)
        __relocations_end = .;
    }
    .rela.dyn : { *(.rela .rela.*) }
    ASSERT(SIZEOF(.rela.dyn) == 0, "a pointer in a static is not aligned, so it cannot be relocated")
    .data.rel.ro : { *(.data.rel.ro .data.rel.ro.*) }
    .got : { *(.got .got.*) }
    linkme_FIRSTLIGHT_TESTS : { KEEP(*(linkme_FIRSTLIGHT_TESTS)) }
    linkm2_FIRSTLIGHT_TESTS : { KEEP(*(linkm2_FIRSTLIGHT_TESTS)) }
    linkme_FIRSTLIGHT_CPU_HALVES : { KEEP(*(linkme_FIRSTLIGHT_CPU_HALVES)) }
    linkm2_FIRSTLIGHT_CPU_HALVES : { KEEP(*(linkm2_FIRSTLIGHT_CPU_HALVES)) }
    linkme_FIRSTLIGHT_DRIVERS : { KEEP(*(linkme_FIRSTLIGHT_DRIVERS)) }
    linkm2_FIRSTLIGHT_DRIVERS : { KEEP(*(linkm2_FIRSTLIGHT_DRIVERS)) }

    .data : ALIGN(4K) {
        __data_start = .;
        /* After an abort, boot/src/heap.rs looks for pointers in all the statics but these. */
        *(.data.unscanned)
        . = ALIGN(8);
        __scanned_start = .;
        *(.data .data.*)
        /* A PE file is made of whole blocks. */
        . = ALIGN(FIRST_SILICON ? 1 : 512);
        __file_end = .;
    }
    .bss (NOLOAD) : ALIGN(16) {
        __bss_start = .;
        *(.bss .bss.*)
        __kept_heap = ALIGN(16);
        . = ALIGN(__kept_heap + FIRSTLIGHT_KEPT_HEAP, 4K);
        __bss_end = .;
    }

    .arenas (NOLOAD) : ALIGN(4K) {
        /* Nothing loads or clears this, so it may outlast a reset. */
        __retained = .;
        . += FIRST_SILICON ? 0 : 4K;
        __page_tables = .;
        . += FIRSTLIGHT_PAGE_TABLES;
        __exception_guard = .;
        . += 4K + FIRSTLIGHT_EXCEPTION_STACK;
        __exception_stack_top = .;
        . += 4K + FIRSTLIGHT_STACK;
        __stack_top = .;
        . += FIRSTLIGHT_TEST_HEAP;
        __core_stacks = .;
        . += FIRSTLIGHT_CORE_STACKS;
        __image_end = .;
    }

    /* For the PE header. Its data begins with the constants, since the image relocates those itself. */
    PROVIDE(__pe_data_size = __image_start + (__file_end - __rodata_start));
    PROVIDE(__pe_data_memory = __image_start + (__image_end - __rodata_start));

    /* Only on first silicon. `firstlight image` fills it, and refuses to go past __sram_end. */
    .firstlight.tree : { KEEP(*(.firstlight.tree)) }
    __sram_end = __image_start + FIRSTLIGHT_SRAM;

    /* For the host: the tests' names, and what each test and driver is for. */
    .firstlight.tests 0 (INFO) : { KEEP(*(.firstlight.tests)) }
    .firstlight.manifest 0 (INFO) : { KEEP(*(.firstlight.manifest)) }

    /DISCARD/ : { *(.eh_frame .eh_frame_hdr .comment) }
    /* These are for a dynamic loader, and the image has none. */
    /DISCARD/ : { *(.interp .dynamic .dynsym .dynstr .hash .gnu.hash) }
}
