/*
 * A small machine with the RK3588's addresses: eight cores, a GICv3, UART 2 and RAM. Its other
 * blocks are a model behind the bridge. QEMU's PSCI stands in for TF-A.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "cpu.h"
#include "exec/address-spaces.h"
#include "hw/arm/boot.h"
#include "hw/arm/bsa.h"
#include "hw/boards.h"
#include "hw/char/serial-mm.h"
#include "hw/intc/arm_gicv3.h"
#include "hw/qdev-properties.h"
#include "qapi/error.h"
#include "qemu/error-report.h"
#include "qemu/units.h"
#include "qobject/qlist.h"
#include "system/device_tree.h"
#include "system/system.h"
#include "target/arm/gtimer.h"

#define CORES 8
#define LITTLE_CORES 4
#define CRYSTAL_HZ 24000000
#define SPIS 480

#define GIC_DISTRIBUTOR 0xfe600000
#define GIC_REDISTRIBUTORS 0xfe680000
#define UART2 0xfeb50000
#define UART2_SPI 333

/* TF-A keeps the first 2 MiB. As on a board with much memory, some is out of the NPU's reach. */
#define LOW_RAM (2 * MiB)
#define HIGH_RAM (4 * GiB)
#define HIGH_RAM_SIZE (32 * MiB)

static void add_high_ram_node(const struct arm_boot_info *info, void *fdt)
{
    const char *path = "/memory@100000000";

    qemu_fdt_add_subnode(fdt, path);
    qemu_fdt_setprop_string(fdt, path, "device_type", "memory");
    qemu_fdt_setprop_sized_cells(fdt, path, "reg", 2, HIGH_RAM, 2, HIGH_RAM_SIZE);
}

static void add_cores(void)
{
    for (int i = 0; i < CORES; i++) {
        Object *cpu = object_new(i < LITTLE_CORES ? ARM_CPU_TYPE_NAME("cortex-a55")
                                                  : ARM_CPU_TYPE_NAME("cortex-a76"));

        object_property_set_int(cpu, "mp-affinity", i << ARM_AFF1_SHIFT, &error_abort);
        object_property_set_int(cpu, "cntfrq", CRYSTAL_HZ, &error_abort);
        object_property_set_bool(cpu, "has_el3", false, &error_abort);
        qdev_realize_and_unref(DEVICE(cpu), NULL, &error_fatal);
    }
}

static DeviceState *add_gic(MachineState *machine)
{
    static const int timer_ids[] = {
        [GTIMER_PHYS] = ARCH_TIMER_NS_EL1_IRQ,
        [GTIMER_VIRT] = ARCH_TIMER_VIRT_IRQ,
        [GTIMER_HYP] = ARCH_TIMER_NS_EL2_IRQ,
    };
    DeviceState *gic = qdev_new(TYPE_ARM_GICV3);
    SysBusDevice *device = SYS_BUS_DEVICE(gic);
    QList *redistributors = qlist_new();

    /* The bridge finds it by this name. */
    object_property_add_child(OBJECT(machine), "gic", OBJECT(gic));
    qdev_prop_set_uint32(gic, "num-cpu", CORES);
    qdev_prop_set_uint32(gic, "num-irq", GIC_INTERNAL + SPIS);
    qlist_append_int(redistributors, CORES);
    qdev_prop_set_array(gic, "redist-region-count", redistributors);
    sysbus_realize_and_unref(device, &error_fatal);
    sysbus_mmio_map(device, 0, GIC_DISTRIBUTOR);
    sysbus_mmio_map(device, 1, GIC_REDISTRIBUTORS);

    for (int i = 0; i < CORES; i++) {
        DeviceState *cpu = DEVICE(qemu_get_cpu(i));
        int private = SPIS + i * GIC_INTERNAL;

        for (int timer = 0; timer < ARRAY_SIZE(timer_ids); timer++) {
            qdev_connect_gpio_out(cpu, timer, qdev_get_gpio_in(gic, private + timer_ids[timer]));
        }
        qdev_connect_gpio_out_named(cpu, "pmu-interrupt", 0,
                                    qdev_get_gpio_in(gic, private + VIRTUAL_PMU_IRQ));
        sysbus_connect_irq(device, i, qdev_get_gpio_in(cpu, ARM_CPU_IRQ));
        sysbus_connect_irq(device, i + CORES, qdev_get_gpio_in(cpu, ARM_CPU_FIQ));
    }
    return gic;
}

static void add_ram(MachineState *machine, uint64_t address, uint64_t offset, uint64_t size)
{
    MemoryRegion *bank = g_new(MemoryRegion, 1);

    memory_region_init_alias(bank, OBJECT(machine), "bank", machine->ram, offset, size);
    memory_region_add_subregion(get_system_memory(), address, bank);
}

static void rk3588_init(MachineState *machine)
{
    static struct arm_boot_info boot = {
        .loader_start = LOW_RAM,
        .psci_conduit = QEMU_PSCI_CONDUIT_SMC,
        .modify_dtb = add_high_ram_node,
    };
    DeviceState *gic;

    if (machine->ram_size < 2 * HIGH_RAM_SIZE || machine->ram_size > 3 * GiB) {
        error_report("rk3588 takes from 64 MiB to 3 GiB of RAM");
        exit(1);
    }
    boot.ram_size = machine->ram_size - HIGH_RAM_SIZE;
    add_ram(machine, LOW_RAM, 0, boot.ram_size);
    add_ram(machine, HIGH_RAM, boot.ram_size, HIGH_RAM_SIZE);
    add_cores();
    gic = add_gic(machine);
    serial_mm_init(get_system_memory(), UART2, 2, qdev_get_gpio_in(gic, UART2_SPI),
                   CRYSTAL_HZ / 16, serial_hd(0), DEVICE_LITTLE_ENDIAN);
    arm_load_kernel(ARM_CPU(first_cpu), machine, &boot);
}

static void rk3588_machine_init(MachineClass *mc)
{
    mc->desc = "The Rockchip RK3588's cores, GIC, console and RAM";
    mc->init = rk3588_init;
    mc->min_cpus = mc->max_cpus = mc->default_cpus = CORES;
    mc->default_ram_size = 128 * MiB;
    mc->default_ram_id = "ram";
}

DEFINE_MACHINE("rk3588", rk3588_machine_init)
