#include "tests/c/conformance/trial.h"

SHAPES("batch~1v,8192",  /* a vector and a task */
       "cpu batch=82944" /* a layer of en_core_web_sm */
);

REFERENCE(adam, .error = {.roundings = 8}, .positive = "mom2") {
    double *weights = ARRAY(weights), *gradient = ARRAY(gradient), *mom1 = ARRAY(mom1),
           *mom2 = ARRAY(mom2);
    double *new_weights = ARRAY(new_weights), *new_mom1 = ARRAY(new_mom1),
           *new_mom2 = ARRAY(new_mom2);
    double rate = NUMBER(learn_rate), beta1 = NUMBER(beta1), beta2 = NUMBER(beta2),
           eps = NUMBER(eps);
    double scale = NUMBER(gradient_scale), decay = NUMBER(weight_decay);
    EACH (i, SIZE(batch)) {
        double g = gradient[i] * scale;
        new_mom1[i] = beta1 * mom1[i] + (1 - beta1) * g;
        new_mom2[i] = beta2 * mom2[i] + (1 - beta2) * g * g;
        new_weights[i] =
            (weights[i] - rate * new_mom1[i] / (sqrt(new_mom2[i]) + eps)) * (1 - decay);
    }
}
