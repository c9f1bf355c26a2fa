/*
 * FEAT_PMUv3_ICNTR: the fixed-function instruction counter, and the access controls it comes with.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FIRSTLIGHT_PMU_ICNTR_H
#define FIRSTLIGHT_PMU_ICNTR_H

#include "cpu.h"
#include "cpregs.h"

FIELD(ID_AA64DFR1, PMICNTR, 36, 4)

#define MDCR_ENPM2 BIT_ULL(7) /* MDCR_EL3 */

/* The counters' bits in the set and clear registers, PMUACR_EL1 and PMZR_EL0. */
#define PMU_EVENT_COUNTERS MAKE_64BIT_MASK(0, 31)
#define PMU_C BIT_ULL(31)
#define PMU_F0 BIT_ULL(32)

static inline bool pmu_has_icntr(const ARMCPU *cpu)
{
    return FIELD_EX64(cpu->isar.id_aa64dfr1, ID_AA64DFR1, PMICNTR);
}

/* pmu-icntr.c, in the order in which a core is built. */
void pmu_icntr_add_property(Object *obj);
void pmu_icntr_finalize(ARMCPU *cpu);
void pmu_icntr_define_regs(ARMCPU *cpu);
/* These bracket every change to what the counter counts, as part of pmu_op_start and _finish. */
void pmu_icntr_op_start(CPUARMState *env);
void pmu_icntr_op_finish(CPUARMState *env);

/* pmu-access.c */
CPAccessResult pmu_access_icntr(CPUARMState *env, const ARMCPRegInfo *ri, bool isread);
CPAccessResult pmu_access_pmzr(CPUARMState *env, const ARMCPRegInfo *ri, bool isread);
/* The counters that the current exception level may read, or change. */
uint64_t pmu_readable_counters(CPUARMState *env);
uint64_t pmu_writable_counters(CPUARMState *env);
/* Puts the PMU's older registers under the new controls, and gives them their F0 bits. */
void pmu_extend_regs(ARMCPU *cpu);

/* QEMU's helper.c */
void pmu_update_irq(CPUARMState *env);

#endif
