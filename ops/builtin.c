#include "ops/builtin.h"

#include "base/lists.h"

DECLARE_LIST(lops_builtin_ops, lops_decl);

void list_builtin_ops(lops_module *module) {
    module->ops = __start_lops_builtin_ops;
    module->n_ops = (int32_t)(__stop_lops_builtin_ops - __start_lops_builtin_ops);
}
