/*
 * Who may touch which counter, on a core with the instruction counter: PMUSERENR_EL0's new bits,
 * PMUACR_EL1 and MDCR_EL3.EnPM2. These govern the PMU's older registers too, so QEMU's definitions
 * of those are wrapped here.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "cpu.h"
#include "internals.h"
#include "pmu-icntr.h"

/* PMUSERENR_EL0 */
#define USER_EN BIT(0)
#define USER_SW BIT(1)
#define USER_CR BIT(2)
#define USER_ER BIT(3)
#define USER_UEN BIT(4)
#define USER_IR BIT(5)
#define USER_TID BIT(6)
#define USER_ALL MAKE_64BIT_MASK(0, 7)

static bool at_el0_with(CPUARMState *env, uint64_t bits)
{
    return arm_current_el(env) == 0 && (env->cp15.c9_pmuserenr & bits);
}

static bool at_el0_without(CPUARMState *env, uint64_t bits)
{
    return arm_current_el(env) == 0 && !(env->cp15.c9_pmuserenr & bits);
}

static bool withheld_by_el3(CPUARMState *env)
{
    return arm_feature(env, ARM_FEATURE_EL3) && arm_current_el(env) < 3 &&
           !(env->cp15.mdcr_el3 & MDCR_ENPM2);
}

uint64_t pmu_readable_counters(CPUARMState *env)
{
    uint64_t counters = at_el0_with(env, USER_UEN) ? env->cp15.pmuacr_el1 : UINT64_MAX;

    if (withheld_by_el3(env) || at_el0_without(env, USER_UEN)) {
        counters &= ~PMU_F0;
    }
    return counters;
}

uint64_t pmu_writable_counters(CPUARMState *env)
{
    uint64_t user = at_el0_with(env, USER_UEN) ? env->cp15.c9_pmuserenr : 0;
    uint64_t read_only = (user & USER_ER ? PMU_EVENT_COUNTERS : 0) | (user & USER_CR ? PMU_C : 0) |
                         (user & USER_IR ? PMU_F0 : 0);

    return pmu_readable_counters(env) & ~read_only;
}

static CPAccessResult check_tpm(CPUARMState *env)
{
    int el = arm_current_el(env);

    if (el < 2 && (arm_mdcr_el2_eff(env) & MDCR_TPM)) {
        return CP_ACCESS_TRAP_EL2;
    }
    return el < 3 && (env->cp15.mdcr_el3 & MDCR_TPM) ? CP_ACCESS_TRAP_EL3 : CP_ACCESS_OK;
}

CPAccessResult pmu_access_icntr(CPUARMState *env, const ARMCPRegInfo *ri, bool isread)
{
    CPAccessResult result = at_el0_without(env, USER_UEN) ? CP_ACCESS_TRAP_EL1 : check_tpm(env);

    return result == CP_ACCESS_OK && withheld_by_el3(env) ? CP_ACCESS_TRAP_EL3 : result;
}

CPAccessResult pmu_access_pmzr(CPUARMState *env, const ARMCPRegInfo *ri, bool isread)
{
    return at_el0_without(env, USER_EN | USER_UEN) ? CP_ACCESS_TRAP_EL1 : check_tpm(env);
}

/* What one of the older registers is, as far as the new controls go. */
typedef enum Role {
    ROLE_CONTROL,
    ROLE_USER_ENABLE,
    ROLE_EVENT_IDS,
    ROLE_SELECT,
    ROLE_INCREMENT,
    ROLE_SET_BITS,
    ROLE_CLEAR_BITS,
    ROLE_CYCLE_COUNTER,    /* The value or the filter of that counter... */
    ROLE_NUMBERED_COUNTER, /* ...of the one that the encoding names... */
    ROLE_SELECTED_COUNTER, /* ...and of the one that PMSELR_EL0 names. */
} Role;

static const struct {
    const char *pattern;
    Role role;
} roles[] = {
    { "PMCR_EL0", ROLE_CONTROL },
    { "PMUSERENR_EL0", ROLE_USER_ENABLE },
    { "PMCEID?_EL0", ROLE_EVENT_IDS },
    { "PMSELR_EL0", ROLE_SELECT },
    { "PMSWINC_EL0", ROLE_INCREMENT },
    { "PM*SET_EL?", ROLE_SET_BITS },
    { "PM*CLR_EL?", ROLE_CLEAR_BITS },
    { "PMCC*_EL0", ROLE_CYCLE_COUNTER },
    { "PMEV*_EL0", ROLE_NUMBERED_COUNTER },
    { "PMXEV*_EL0", ROLE_SELECTED_COUNTER },
};

typedef struct Wrapped {
    Role role;
    ARMCPRegInfo stock;
} Wrapped;

/* The bit of the one counter that this register belongs to, or 0. */
static uint64_t owner(CPUARMState *env, const Wrapped *reg)
{
    switch (reg->role) {
    case ROLE_CYCLE_COUNTER:
        return PMU_C;
    case ROLE_NUMBERED_COUNTER:
        return BIT_ULL((reg->stock.crm & 3) << 3 | reg->stock.opc2);
    case ROLE_SELECTED_COUNTER:
        return BIT_ULL(env->cp15.c9_pmselr & 31);
    default:
        return 0;
    }
}

static CPAccessResult wrapped_access(CPUARMState *env, const ARMCPRegInfo *ri, bool isread)
{
    const Wrapped *reg = ri->opaque;

    if (reg->role == ROLE_EVENT_IDS && at_el0_with(env, USER_TID)) {
        return CP_ACCESS_TRAP_EL1;
    }
    if (at_el0_with(env, USER_UEN)) {
        return reg->role == ROLE_CONTROL ? CP_ACCESS_TRAP_EL1 : check_tpm(env);
    }
    return reg->stock.accessfn(env, &reg->stock, isread);
}

static uint64_t stock_read(CPUARMState *env, const ARMCPRegInfo *ri)
{
    const ARMCPRegInfo *stock = &((Wrapped *)ri->opaque)->stock;

    return stock->readfn ? stock->readfn(env, stock) : CPREG_FIELD64(env, stock);
}

static uint64_t wrapped_read(CPUARMState *env, const ARMCPRegInfo *ri)
{
    const Wrapped *reg = ri->opaque;
    uint64_t readable = pmu_readable_counters(env);

    if (reg->role == ROLE_SET_BITS || reg->role == ROLE_CLEAR_BITS) {
        return stock_read(env, ri) & readable;
    }
    return owner(env, reg) & ~readable ? 0 : stock_read(env, ri);
}

static void wrapped_write(CPUARMState *env, const ARMCPRegInfo *ri, uint64_t value)
{
    const Wrapped *reg = ri->opaque;
    uint64_t writable = pmu_writable_counters(env);

    switch (reg->role) {
    case ROLE_USER_ENABLE:
        env->cp15.c9_pmuserenr = value & USER_ALL;
        return;
    case ROLE_INCREMENT:
        value &= at_el0_with(env, USER_SW) ? UINT64_MAX : pmu_readable_counters(env);
        break;
    case ROLE_SET_BITS:
    case ROLE_CLEAR_BITS:
        /* The stock function leaves F0 alone, then updates the interrupt line or the timer. */
        value &= writable;
        if (value & PMU_F0) {
            pmu_icntr_op_start(env);
            CPREG_FIELD64(env, ri) =
                deposit64(CPREG_FIELD64(env, ri), ctz64(PMU_F0), 1, reg->role == ROLE_SET_BITS);
        }
        break;
    default:
        if (owner(env, reg) & ~writable) {
            return;
        }
    }
    reg->stock.writefn(env, &reg->stock, value);
}

static void wrap(ARMCPRegInfo *ri, Role role)
{
    Wrapped *reg = g_new(Wrapped, 1);

    *reg = (Wrapped) { role, *ri };
    ri->opaque = reg;
    ri->accessfn = wrapped_access;
    ri->readfn = wrapped_read;
    ri->writefn = wrapped_write;
    /* The debugger and snapshots are not subject to the controls. */
    ri->raw_readfn = reg->stock.raw_readfn ?: stock_read;
    ri->raw_writefn = reg->stock.raw_writefn ?: reg->stock.writefn;
}

static void wrap_if_pmu_reg(gpointer key, gpointer value, gpointer unused)
{
    ARMCPRegInfo *ri = value;

    if (ri->state != ARM_CP_STATE_AA64 || !g_str_has_prefix(ri->name, "PM")) {
        return;
    }
    for (size_t i = 0; i < ARRAY_SIZE(roles); i++) {
        if (g_pattern_match_simple(roles[i].pattern, ri->name)) {
            wrap(ri, roles[i].role);
            return;
        }
    }
}

void pmu_extend_regs(ARMCPU *cpu)
{
    g_hash_table_foreach(cpu->cp_regs, wrap_if_pmu_reg, NULL);
}
