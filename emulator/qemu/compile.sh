#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-or-later
# compile.sh CC ARGS...
# Stands in front of the C compiler to shorten the build. QEMU cannot leave out the parts below,
# and none is on the path of a running AArch64 guest, so they are not optimised.
for source; do :; done

case $source in
qapi/* | trace/* | */stubs/* | */monitor/* | */migration/* | */replay/* | */ui/* | */audio/* | \
    */block* | */nbd/* | */scsi/* | */job*.c | */crypto/* | */authz/* | */io/* | */net/* | \
    */backends/* | */dump/* | */hw/acpi/* | */hw/smbios/* | */hw/pci* | */hw/usb/* | */hw/sd/* | \
    */hw/virtio/* | */hw/display/* | */hw/i2c/* | *-hmp-cmds.c | *-qmp-cmds.c | *acpi-build.c | \
    */translate-mve.c | */translate-neon.c | */translate-vfp.c | \
    */m_helper.c | */mve_helper.c | */iwmmxt_helper.c)
    exec "$@" -O0
    ;;
esac
exec "$@"
