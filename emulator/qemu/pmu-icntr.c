/*
 * The instruction counter: its property, its counting and its registers.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "cpu.h"
#include "internals.h"
#include "qemu/timer.h"
#include "system/cpu-timers.h"
#include "pmu-icntr.h"

#define FILTER_SH BIT(24)
#define EVENT_INST_RETIRED 0x0008

static bool get_present(Object *obj, Error **errp)
{
    return pmu_has_icntr(ARM_CPU(obj));
}

static void set_present(Object *obj, bool present, Error **errp)
{
    ARMISARegisters *isar = &ARM_CPU(obj)->isar;

    isar->id_aa64dfr1 = FIELD_DP64(isar->id_aa64dfr1, ID_AA64DFR1, PMICNTR, present);
}

void pmu_icntr_add_property(Object *obj)
{
    set_present(obj, true, NULL);
    object_property_add_bool(obj, "pmu-icntr", get_present, set_present);
}

void pmu_icntr_finalize(ARMCPU *cpu)
{
    /* QEMU counts instructions only under -icount with a fixed shift. */
    if (!cpu->has_pmu || icount_enabled() != ICOUNT_PRECISE) {
        set_present(OBJECT(cpu), false, NULL);
    }
}

static bool filter_passes(CPUARMState *env)
{
    uint64_t filter = env->cp15.pmicfiltr_el0;
    bool secure = arm_is_secure(env);
    bool p = filter & PMXEVTYPER_P;
    bool u = filter & PMXEVTYPER_U;
    bool nsh = filter & PMXEVTYPER_NSH;

    switch (arm_current_el(env)) {
    case 0:
        return u == (!secure && (filter & PMXEVTYPER_NSU));
    case 1:
        return p == (!secure && (filter & PMXEVTYPER_NSK));
    case 2:
        return nsh != (secure && (filter & FILTER_SH));
    default:
        return p == !!(filter & PMXEVTYPER_M);
    }
}

static bool counting(CPUARMState *env)
{
    if (!(env->cp15.c9_pmcnten & PMU_F0) || !(env->cp15.c9_pmcr & PMCRE)) {
        return false;
    }
    if (arm_is_secure(env) && !(env->cp15.mdcr_el3 & MDCR_SPME)) {
        return false;
    }
    if (arm_current_el(env) == 2 && (env->cp15.mdcr_el2 & MDCR_HPMD)) {
        return false;
    }
    return filter_passes(env);
}

void pmu_icntr_op_start(CPUARMState *env)
{
    uint64_t retired;

    if (!pmu_has_icntr(env_archcpu(env))) {
        return;
    }
    retired = icount_get_retired(env_cpu(env));
    if (counting(env) && uadd64_overflow(env->cp15.pmicntr_el0, retired - env->cp15.pmicntr_mark,
                                         &env->cp15.pmicntr_el0)) {
        env->cp15.c9_pmovsr |= PMU_F0;
        pmu_update_irq(env);
    }
    env->cp15.pmicntr_mark = retired;
}

void pmu_icntr_op_finish(CPUARMState *env)
{
    /* Weeks of virtual time, yet too little to overflow the clock at any icount shift. */
    const uint64_t horizon = BIT_ULL(52);
    uint64_t remaining = -env->cp15.pmicntr_el0;

    /*
     * Time also passes while other cores run, so the timer may be early, never late. Its callback
     * comes back here, and so does a sleeping core when it wakes.
     */
    if (counting(env) && !env_cpu(env)->halted && remaining != 0 && remaining < horizon) {
        timer_mod_anticipate_ns(env_archcpu(env)->pmu_timer,
                                qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL) + icount_to_ns(remaining));
    }
}

static uint64_t pmicntr_read(CPUARMState *env, const ARMCPRegInfo *ri)
{
    pmu_icntr_op_start(env);
    return pmu_readable_counters(env) & PMU_F0 ? env->cp15.pmicntr_el0 : 0;
}

static uint64_t pmicntr_raw_read(CPUARMState *env, const ARMCPRegInfo *ri)
{
    pmu_icntr_op_start(env);
    return env->cp15.pmicntr_el0;
}

static void pmicntr_write(CPUARMState *env, const ARMCPRegInfo *ri, uint64_t value)
{
    if (pmu_writable_counters(env) & PMU_F0) {
        pmu_icntr_op_start(env);
        env->cp15.pmicntr_el0 = value;
        pmu_icntr_op_finish(env);
    }
}

static uint64_t pmicfiltr_raw_read(CPUARMState *env, const ARMCPRegInfo *ri)
{
    return env->cp15.pmicfiltr_el0;
}

static uint64_t pmicfiltr_read(CPUARMState *env, const ARMCPRegInfo *ri)
{
    return pmu_readable_counters(env) & PMU_F0 ? env->cp15.pmicfiltr_el0 : 0;
}

static void pmicfiltr_write(CPUARMState *env, const ARMCPRegInfo *ri, uint64_t value)
{
    bool el2 = arm_feature(env, ARM_FEATURE_EL2);
    bool el3 = arm_feature(env, ARM_FEATURE_EL3);
    uint64_t implemented = PMXEVTYPER_P | PMXEVTYPER_U | (el2 ? PMXEVTYPER_NSH : 0) |
                           (el3 ? PMXEVTYPER_NSK | PMXEVTYPER_NSU | PMXEVTYPER_M : 0) |
                           (el2 && el3 ? FILTER_SH : 0);

    if (pmu_writable_counters(env) & PMU_F0) {
        pmu_icntr_op_start(env);
        env->cp15.pmicfiltr_el0 = (value & implemented) | EVENT_INST_RETIRED;
        pmu_icntr_op_finish(env);
    }
}

static void pmuacr_write(CPUARMState *env, const ARMCPRegInfo *ri, uint64_t value)
{
    env->cp15.pmuacr_el1 = value & (pmu_counter_mask(env) | PMU_F0);
}

static void pmzr_write(CPUARMState *env, const ARMCPRegInfo *ri, uint64_t value)
{
    value &= pmu_writable_counters(env);

    pmu_op_start(env);
    for (unsigned i = 0; i < pmu_num_counters(env); i++) {
        if (value & BIT_ULL(i)) {
            env->cp15.c14_pmevcntr[i] = 0;
        }
    }
    if (value & PMU_C) {
        env->cp15.c15_ccnt = 0;
    }
    if (value & PMU_F0) {
        env->cp15.pmicntr_el0 = 0;
    }
    pmu_op_finish(env);
}

static const ARMCPRegInfo icntr_regs[] = {
    { .name = "PMICNTR_EL0", .state = ARM_CP_STATE_AA64,
      .opc0 = 3, .opc1 = 3, .crn = 9, .crm = 4, .opc2 = 0,
      .access = PL0_RW, .accessfn = pmu_access_icntr, .type = ARM_CP_IO,
      .fieldoffset = offsetof(CPUARMState, cp15.pmicntr_el0),
      .readfn = pmicntr_read, .writefn = pmicntr_write,
      .raw_readfn = pmicntr_raw_read, .raw_writefn = raw_write },
    /* Its reset value is UNKNOWN. Counting nowhere shows up software that never sets it. */
    { .name = "PMICFILTR_EL0", .state = ARM_CP_STATE_AA64,
      .opc0 = 3, .opc1 = 3, .crn = 9, .crm = 6, .opc2 = 0,
      .access = PL0_RW, .accessfn = pmu_access_icntr, .type = ARM_CP_IO,
      .fieldoffset = offsetof(CPUARMState, cp15.pmicfiltr_el0),
      .resetvalue = PMXEVTYPER_P | PMXEVTYPER_U | EVENT_INST_RETIRED,
      .readfn = pmicfiltr_read, .writefn = pmicfiltr_write,
      .raw_readfn = pmicfiltr_raw_read, .raw_writefn = raw_write },
    { .name = "PMUACR_EL1", .state = ARM_CP_STATE_AA64,
      .opc0 = 3, .opc1 = 0, .crn = 9, .crm = 14, .opc2 = 4,
      .access = PL1_RW, .accessfn = pmu_access_icntr,
      .fieldoffset = offsetof(CPUARMState, cp15.pmuacr_el1),
      .writefn = pmuacr_write, .raw_writefn = raw_write },
    { .name = "PMZR_EL0", .state = ARM_CP_STATE_AA64,
      .opc0 = 3, .opc1 = 3, .crn = 9, .crm = 13, .opc2 = 4,
      .access = PL0_W, .accessfn = pmu_access_pmzr, .type = ARM_CP_IO | ARM_CP_NO_RAW,
      .writefn = pmzr_write },
};

void pmu_icntr_define_regs(ARMCPU *cpu)
{
    if (pmu_has_icntr(cpu)) {
        define_arm_cp_regs(cpu, icntr_regs);
        pmu_extend_regs(cpu);
    }
}
