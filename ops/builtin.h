/* The declarations of this folder, for the table. */
#ifndef OPS_BUILTIN_H
#define OPS_BUILTIN_H

#include <layerops/plugin.h>

/* Fills in the module's ops. */
void list_builtin_ops(lops_module *module);

#endif
