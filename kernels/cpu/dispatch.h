/* The CPU kernels of one instruction set, for the table. */
#ifndef CPU_DISPATCH_H
#define CPU_DISPATCH_H

#include <layerops/plugin.h>

/* Fills in the module's kernels. */
void list_cpu_kernels(lops_module *module);

/* Fails, naming the cause, if this machine cannot run what LAYEROPS_ISA or the build asks for. */
lops_status check_isa_setting(void);

#endif
