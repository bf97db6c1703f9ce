/* What the runtime takes from the rest of the library. It knows no op by name. */
#ifndef RUNTIME_BUILTIN_H
#define RUNTIME_BUILTIN_H

#include <layerops/plugin.h>

/* Declarations and kernels list themselves by putting a pointer in a named section, whose bounds
 * the linker supplies. Being data, that is safe in files built for instructions this CPU lacks. */
#define LIST_IN(list, type, item) LIST_IN_(list, type, item)
#define LIST_IN_(list, type, item)                                                                 \
    static const type *const item##_listed __attribute__((used, section(#list))) = &item
#define DECLARE_LIST(list, type)                                                                   \
    extern const type *const __start_##list[] __attribute__((visibility("hidden")));               \
    extern const type *const __stop_##list[] __attribute__((visibility("hidden")))

/* Each fills in its half of the module. */
void list_builtin_ops(lops_module *module);
void list_cpu_kernels(lops_module *module);

/* Fails, naming the cause, if LAYEROPS_ISA asks for what this machine cannot run. */
lops_status check_isa_setting(void);

#endif
