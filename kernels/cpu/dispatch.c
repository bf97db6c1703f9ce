/* Chooses the kernels of the widest instruction set that this CPU and its system support. The
 * matrix units run only where LAYEROPS_ISA asks for them. */
#include "kernels/cpu/dispatch.h"

#include "base/error.h"
#include "base/lists.h"
#include "base/system.h"
#include "kernels/cpu/product/matrix_units.h"
#ifdef __x86_64__
# include "kernels/cpu/x86_features.h"
#endif

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name;
    bool (*is_supported)(void); /* NULL if every CPU of the architecture has it */
    const lops_kernel *const *first, *const *end;
} instruction_set;

#define INSTRUCTION_SET(isa, test)                                                                 \
    {.name = #isa, .is_supported = test, .first = __start_lops_##isa, .end = __stop_lops_##isa}

DECLARE_LIST(lops_avx512, lops_kernel);
DECLARE_LIST(lops_avx2, lops_kernel);
DECLARE_LIST(lops_baseline, lops_kernel);
DECLARE_LIST(lops_neon, lops_kernel);

/* Those that the build has, widest first. */
static const instruction_set sets[] = {
#ifdef HAS_ISA_avx512
    INSTRUCTION_SET(avx512, has_avx512),
#endif
#ifdef HAS_ISA_avx2
    INSTRUCTION_SET(avx2, has_avx2),
#endif
#ifdef HAS_ISA_baseline
    INSTRUCTION_SET(baseline, NULL),
#endif
#ifdef HAS_ISA_neon
    INSTRUCTION_SET(neon, NULL),
#endif
};

static bool runs_here(const instruction_set *set) {
    return !set->is_supported || set->is_supported();
}

unit_kind matrix_units;
static const instruction_set *chosen;
static char chosen_name[32]; /* with the matrix units */
static char refused[64];     /* what LAYEROPS_ISA asked for, if it cannot be had */

static bool runs_amx(void) {
#if defined(HAS_ISA_avx512) && defined(ASSEMBLES_TILES)
    return has_amx();
#else
    return false;
#endif
}

/* They go with the widest set. Without the system's permission, that runs alone. */
static bool choose_matrix_units(const char *wanted) {
    if (strcmp(wanted, "amx-emulated") == 0) {
        matrix_units = EMULATED_UNITS;
        snprintf(chosen_name, sizeof chosen_name, "%s+%s", chosen->name, wanted);
        return true;
    }
    if (strcmp(wanted, "amx") != 0 || !runs_amx())
        return false;
    if (claim_matrix_units()) {
        matrix_units = REAL_UNITS;
        snprintf(chosen_name, sizeof chosen_name, "%s", wanted);
    }
    return true;
}

static void choose(void) {
    const char *wanted = getenv("LAYEROPS_ISA");
    for (int i = LOPS_COUNT(sets) - 1; i >= 0; i--) {
        chosen = runs_here(&sets[i]) ? &sets[i] : chosen;
        if (chosen && wanted && strcmp(wanted, chosen->name) == 0)
            return;
    }
    if (wanted && !(chosen && choose_matrix_units(wanted)))
        snprintf(refused, sizeof refused, "%s", wanted);
}

/* NULL if the build has only sets that this CPU lacks. */
static const instruction_set *chosen_set(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose);
    return chosen;
}

void list_cpu_kernels(lops_module *module) {
    const instruction_set *set = chosen_set() ? chosen : sets; /* if none suits, every call fails */
    module->kernels = set->first;
    module->n_kernels = (int32_t)(set->end - set->first);
}

lops_status check_isa_setting(void) {
    if (chosen_set() && !*refused)
        return LOPS_OK;
#if !defined(HAS_ISA_baseline) && !defined(HAS_ISA_neon)
    if (!chosen)
        return fail(LOPS_ERROR_SYSTEM, "layerops", "it was built for %s, which this CPU lacks",
                    sets[LOPS_COUNT(sets) - 1].name);
#endif
    fail(LOPS_ERROR_VALUE, "LAYEROPS_ISA", "it is \"%s\", but this machine runs only:", refused);
    for (int i = 0; i < LOPS_COUNT(sets); i++)
        if (runs_here(&sets[i]))
            append_error(" %s", sets[i].name);
    append_error("%s amx-emulated", runs_amx() ? " amx" : "");
    return LOPS_ERROR_VALUE;
}

const char *lops_cpu_isa(void) {
    return check_isa_setting() != LOPS_OK ? NULL : matrix_units ? chosen_name : chosen->name;
}
