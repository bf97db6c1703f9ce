// Takes the place of the toolkit's header. The emulator holds each launch to a named range.
#ifndef EMULATOR_NVTOOLSEXT_H
#define EMULATOR_NVTOOLSEXT_H

#pragma GCC visibility push(default)
int nvtxRangePushA(const char *name);
int nvtxRangePop();
#pragma GCC visibility pop

#endif
