// Stand-ins for the functions that UCX takes from a recent rdma-core, on machines whose own lacks
// them. Each fails as the real one does on a NIC without the feature, and UCX goes on without it.

#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>

#include <cerrno>

// From rdma-core 62.
int ibv_query_port_speed(ibv_context* /*context*/, uint32_t /*port_num*/,
                         uint64_t* /*port_speed*/) {
  errno = EOPNOTSUPP;
  return EOPNOTSUPP;
}

// These two are from rdma-core 54, and serve only NICs with a Data Direct link to a GPU.
int mlx5dv_get_data_direct_sysfs_path(ibv_context* /*context*/, char* /*buf*/, size_t /*buf_len*/) {
  return EOPNOTSUPP;
}

ibv_mr* mlx5dv_reg_dmabuf_mr(ibv_pd* /*pd*/, uint64_t /*offset*/, size_t /*length*/,
                             uint64_t /*iova*/, int /*fd*/, int /*access*/, int /*mlx5_access*/) {
  errno = EOPNOTSUPP;
  return nullptr;
}
