#include "ops/ops.h"

#define EACH_WEIGHT(name, ...) {name, LOPS_FLOATS, "...", __VA_ARGS__}
#define DECAY_RATE(name, preset) {name, LOPS_REAL, LOPS_DEFAULT(preset), .least = "0", .most = "1"}

OP(adam, .dtypes = LOPS_ALL_FLOATS,
   .doc = "One step of Adam. With g = gradient * gradient_scale, the moments move toward g and g * "
          "g at the rates 1 - beta1 and 1 - beta2; the weights lose learn_rate * mom1 / "
          "(sqrt(mom2) + eps), and then the fraction weight_decay of what is left. Bias correction "
          "belongs in learn_rate. A subnormal moment may become 0, since such arithmetic is slow. "
          "The moments of 16-bit weights are float32. It is an error if mom2 has underflowed, and "
          "eps is so small that this would change the step.",
   LOPS_INPUTS(EACH_WEIGHT("weights"), EACH_WEIGHT("gradient"), EACH_WEIGHT("mom1", LOPS_STATE),
               EACH_WEIGHT("mom2", LOPS_STATE), {"learn_rate", LOPS_REAL}, DECAY_RATE("beta1", 0.9),
               DECAY_RATE("beta2", 0.999), {"eps", LOPS_REAL, LOPS_DEFAULT(1e-8), .least = "0"},
               {"gradient_scale", LOPS_REAL, LOPS_DEFAULT(1)},
               {"weight_decay", LOPS_REAL, LOPS_DEFAULT(0)}),
   LOPS_RESULTS(EACH_WEIGHT("new_weights", .in_place = "weights"),
                EACH_WEIGHT("new_mom1", LOPS_STATE, .in_place = "mom1"),
                EACH_WEIGHT("new_mom2", LOPS_STATE, .in_place = "mom2")));
