/* The shapes that a family names: those at which its kernels change path, and those of real models.
 * Each is a line of words:
 *
 *   n_in=96         fixes a size or an integer option
 *   n_rows~8,96     tries one less, that size and one more, for each number; once in a line
 *   n_pieces~16v    a `v` multiplies by the elements in a vector, which vary with type and device
 *   cpu, cuda       limits the line to that device
 *   units           limits it to the types and the runs that use the CPU's matrix units
 *   coarse          draws values with many ties and zeros
 *
 * A line applies to each op of the family that has all its sizes. The others are drawn small. */
#ifndef CONFORMANCE_SHAPES_H
#define CONFORMANCE_SHAPES_H

#include "tests/c/conformance/trial.h"

enum { MOST_SHAPES_IN_LINE = 48 };

bool line_applies(const char *line, const lops_op *op);
/* Returns how many shapes the line gives for this op on the device under test. */
int shapes_in_line(const char *line, const lops_op *op, lops_dtype dtype,
                   shape shapes[MOST_SHAPES_IN_LINE]);

#endif
