#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-or-later
# compile.sh CC ARGS...
# Stands in front of the C compiler to shorten the build, which it does in two ways. Only what is on the
# path of our running guest is optimised. And the header that every file begins with is precompiled.
for source; do :; done
# Configure's trials, and links, are left as they are.
case " $* " in
*" -MQ "*) ;;
*) exec "$@" ;;
esac

case $source in
*/translate*.c | */gengvec*.c | */s[vm]e_helper.c | */m_helper.c | */mve_helper.c | */iwmmxt_helper.c | \
    */mte_helper.c | */crypto_helper.c | */tcg-op*.c | */cpu*64.c | */cpu32.c | */cpu-v7m.c | */arm-qmp-cmds.c)
    level=-O0
    ;;
*/cputlb.c | */cpu-exec.c | */vec_helper.c | */neon_helper.c | */tcg-runtime*.c)
    level=-O2
    ;;
*/accel/tcg/* | */tcg/* | */target/arm/* | */system/memory.c | */system/physmem.c | */system/cpu*.c | \
    */fpu/* | */util/qemu-timer.c | */util/qht.c | */util/qemu-thread-posix.c | */util/bit*.c | */util/interval-tree.c)
    level=-O1
    ;;
*)
    level=-O0
    ;;
esac

cc=$1
shift
# A precompiled header serves the files that have the same macros and code options.
kind=$(for word; do
    case $word in -D* | -f* | -m* | -pthread) printf '%s ' "$word" ;; esac
done | cksum | tr -d ' ')
headers=precompiled/$kind$level
if [ ! -e "$headers" ] && mkdir -p precompiled && mkdir "$headers" 2>/dev/null; then
    mkdir "$headers/qemu"
    (
        # The last nine words are -MD -MQ FILE -MF FILE -o FILE -c SOURCE.
        count=$(($# - 9))
        for word; do
            shift
            [ "$count" -le 0 ] || set -- "$@" "$word"
            count=$((count - 1))
        done
        # A file that is compiled meanwhile, or by a compiler without this feature, reads the header itself.
        "$cc" "$@" "$level" -w -x c-header "${0%/target/*}/include/qemu/osdep.h" -o "$headers/new" &&
            mv "$headers/new" "$headers/qemu/osdep.h.gch"
    ) 2>/dev/null
fi
exec "$cc" -iquote "$headers" "$@" "$level" -w
