/* A communicator of one rank, which shares nothing with anyone. */
#include <dlfcn.h>
#include <unistd.h>

#include "support/arrival.h"
#include "support/plugin.h"
#include "support/scenario.h"

/* The argument is 1 if the host is made to look as if it might have an adapter. */
SCENARIO(frees_stay_in_order_beside_one_rank_of_nccl)
{
    gpu_open();
    if (!scenario_argument &&
        (!access("/dev/infiniband", F_OK) || !access("/sys/class/infiniband_verbs", F_OK)))
        skip("this host may have an RDMA adapter");
    void *queue;
    CUresult (*make_communicator)(void **queue) =
        plugin_symbol(plugin_open("mock-libnccl.so", RTLD_NOW), "make_communicator");
    plugin_open("mock-libibverbs.so", RTLD_NOW);
    OK(make_communicator(&queue));
    check_free_orders_work();
    check_free_orders_work();
}
