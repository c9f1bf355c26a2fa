/*
 * A model's device-tree nodes. `virt` hands its tree to the guest after every -device has been made.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include <libfdt.h>
#include "hw/boards.h"
#include "system/device_tree.h"
#include "bridge.h"

static int find_node(Bridge *bridge, const char *path)
{
    int node = fdt_path_offset(current_machine->fdt, path);

    if (node < 0) {
        bridge_fatal(bridge, "the device tree has no node %s", path);
    }
    return node;
}

uint32_t bridge_add_node(void *ctx, const char *path)
{
    Bridge *bridge = bridge_for_declaration(ctx, "add_node");
    void *fdt = current_machine->fdt;
    g_autofree char *parent = g_path_get_dirname(path);
    uint32_t phandle = qemu_fdt_alloc_phandle(fdt);
    int node, result;

    if (path[0] != '/' || g_str_has_suffix(path, "/")) {
        bridge_fatal(bridge, "\"%s\" is not the full path of a node", path);
    }
    if (g_str_equal(path, "/memory") || g_str_has_prefix(path, "/memory@")) {
        bridge_fatal(bridge, "cannot add node %s: QEMU deletes memory nodes", path);
    }
    node = fdt_add_subnode(fdt, find_node(bridge, parent), strrchr(path, '/') + 1);
    result = node < 0 ? node : fdt_setprop_u32(fdt, node, "phandle", phandle);
    if (result < 0) {
        bridge_fatal(bridge, "cannot add node %s: %s", path, fdt_strerror(result));
    }
    return phandle;
}

void bridge_set_property(void *ctx, const char *path, const char *name, const void *value,
                         size_t size)
{
    Bridge *bridge = bridge_for_declaration(ctx, "set_property");
    void *fdt = current_machine->fdt;
    int result = size > fdt_totalsize(fdt)
                     ? -FDT_ERR_NOSPACE
                     : fdt_setprop(fdt, find_node(bridge, path), name, value, size);

    if (result < 0) {
        bridge_fatal(bridge, "cannot set %s of %s: %s", name, path, fdt_strerror(result));
    }
}
