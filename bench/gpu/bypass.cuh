// Finds a driver call twice in a preloaded process: cupool's hook, and libcuda's own entry.
#pragma once

#include "../../tests/library/clients/support/glibcs_dlsym.h"
#include "turns.cuh"

#include <dlfcn.h>

template <typename Call> struct Routes {
    Call hooked, direct;
};

inline std::string file_of(void *address)
{
    Dl_info info;
    return address && dladdr(address, &info) ? info.dli_fname : "no library";
}

template <typename Call> Routes<Call> find_routes(const std::string &name)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver)
        fail(dlerror());
    void *hooked = dlsym(driver, name.c_str()), *direct = glibcs_dlsym()(driver, name.c_str());
    const char *preload = getenv("LD_PRELOAD");
    if (!preload || file_of(hooked) != preload)
        fail("the hooked " + name + " is in " + file_of(hooked) +
             "; set LD_PRELOAD to the path of libcupool.so alone");
    if (direct == hooked || file_of(direct).find("/libcuda.so") == std::string::npos)
        fail("the direct " + name + " is in " + file_of(direct) + ", and not in libcuda");
    return {reinterpret_cast<Call>(hooked), reinterpret_cast<Call>(direct)};
}
