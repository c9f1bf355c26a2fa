# The boards that are built in.
CONFIG_ARM_VIRT=y
CONFIG_RASPI=y
CONFIG_FSL_IMX8MP_EVK=y
# -device loader, which starts a core at an address as a JTAG probe would.
CONFIG_GENERIC_LOADER=y
# The 16550 of rk3588.c.
CONFIG_SERIAL_MM=y
