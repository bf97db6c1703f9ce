/* The rule of adam that every device follows. */
#ifndef SHARED_ADAM_H
#define SHARED_ADAM_H

/* A moment below this becomes 0. The moments of a rare word's row decay until they are subnormal,
 * and arithmetic on subnormal numbers is slow. */
#define NEGLIGIBLE_FLOAT 1e-30f
#define NEGLIGIBLE_DOUBLE 1e-290

#endif
