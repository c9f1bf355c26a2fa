# SPDX-License-Identifier: GPL-2.0-or-later
# This folder is copied to target/arm/firstlight in QEMU's source.
arm_system_ss.add(files(
  'bridge.c',
  'bridge-cache.c',
  'bridge-fdt.c',
  'bridge-memory.c',
  'pmu-access.c',
  'pmu-icntr.c',
  'rk3588.c',
))
arm_system_ss.add(cc.find_library('dl', required: false))
