/* Windows has no forks or signal masks, and each library binds to its own symbols. */
#include "base/sizes.h"
#include "base/system.h"

#include <malloc.h>
#include <pthread.h>
#include <string.h>
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

bool start_worker(void *(*serve)(void *), void *argument) {
    pthread_t thread;
    return pthread_create(&thread, NULL, serve, argument) == 0 && pthread_detach(thread) == 0;
}

/* A process that spans several groups of 64 CPUs has no mask. */
int32_t count_own_cpus(void) {
    DWORD_PTR own = 0, of_system = 0;
    GetProcessAffinityMask(GetCurrentProcess(), &own, &of_system);
    return own ? __builtin_popcountll(own) : (int32_t)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

int32_t count_launchers_cpus(void) {
    return (int32_t)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

int64_t coarse_milliseconds(void) {
    return (int64_t)GetTickCount64();
}

void on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {}

bool registering_waits_for_forks(void) {
    return false;
}

/* It grants them at their first use. */
bool claim_matrix_units(void) {
    return true;
}

void *allocate_aligned(size_t bytes) {
    return _aligned_malloc(bytes, CACHE_LINE);
}

void free_aligned(void *block) {
    _aligned_free(block);
}

/* Every mapping counts against the machine's memory and paging files. */
bool mappings_may_fail(void) {
    return true;
}

bool can_map(size_t bytes) {
    MEMORYSTATUSEX status = {.dwLength = sizeof status};
    return GlobalMemoryStatusEx(&status) && status.ullAvailPageFile >= bytes;
}

/* A relative path would make the loader search other folders. */
static bool to_full_path(wchar_t full[PATH_BYTES], const char *path) {
    wchar_t given[PATH_BYTES];
    return MultiByteToWideChar(CP_UTF8, 0, path, -1, given, PATH_BYTES) &&
           GetFullPathNameW(given, PATH_BYTES, full, NULL) - 1 < PATH_BYTES - 1;
}

static _Thread_local char problem[512];

static void *or_note_problem(void *found, const char *subject) {
    if (!found) {
        wchar_t wide[256] = L"";
        char reason[3 * sizeof wide / sizeof *wide] = "";
        FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS |
                           FORMAT_MESSAGE_MAX_WIDTH_MASK,
                       NULL, GetLastError(), 0, wide, sizeof wide / sizeof *wide, NULL);
        WideCharToMultiByte(CP_UTF8, 0, wide, -1, reason, sizeof reason, NULL, NULL);
        snprintf(problem, sizeof problem, "%s: %s", subject, reason);
    }
    return found;
}

void *open_library(const char *path, open_mode mode) {
    wchar_t full[PATH_BYTES];
    HMODULE library = NULL;
    if (!to_full_path(full, path))
        return or_note_problem(NULL, path);
    if (mode == OPEN_IF_LOADED)
        GetModuleHandleExW(0, full, &library);
    else
        library = LoadLibraryExW(
            full, NULL, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    return or_note_problem(library, path);
}

void *library_symbol(void *library, const char *name) {
    return or_note_problem((void *)GetProcAddress(library, name), name);
}

void close_library(void *library) {
    FreeLibrary(library);
}

const char *library_error(void) {
    return problem;
}

/* This also pins the library, since the pool's threads outlive a FreeLibrary. */
__attribute__((constructor)) const char *own_folder(void) {
    static char folder[PATH_BYTES];
    wchar_t path[PATH_BYTES];
    HMODULE self;
    if (!*folder &&
        GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                           (const wchar_t *)folder, &self) &&
        GetModuleFileNameW(self, path, PATH_BYTES)) {
        *wcsrchr(path, L'\\') = 0;
        WideCharToMultiByte(CP_UTF8, 0, path, -1, folder, sizeof folder - 1, NULL, NULL);
    }
    return folder;
}

FILE *open_to_read(const char *path) {
    wchar_t full[PATH_BYTES];
    return to_full_path(full, path) ? _wfopen(full, L"rbN") : NULL;
}
