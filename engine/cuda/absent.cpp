// Stands for the CUDA back end in a build without it: every use is refused.
#include "engine/cuda/assign.hpp"
#include "engine/cuda/backend.hpp"
#include "engine/cuda/jobs.hpp"
#include "engine/cuda/lists.hpp"
#include "engine/dense/backend.hpp"

namespace nearcode::engine::cuda {
namespace {

[[noreturn]] void refuse() { throw DeviceError("no usable GPU: this build of nearcode has no CUDA support"); }

}  // namespace

bool is_started(int /*ordinal*/) { return false; }
int device_count() { refuse(); }
void assign(const Context& /*context*/, const kernels::Lookup& /*lookup*/, Route /*route*/) { refuse(); }
void repack(const Context& /*context*/, Backend& /*backend*/) { refuse(); }
DeviceInfo describe_device(int /*ordinal*/) { refuse(); }
const DeviceInfo& describe_device(const Context& /*context*/, int /*ordinal*/) { refuse(); }
void copy_to_device(const Context& /*context*/, const Vectors& /*from*/, void* /*dense_rows*/,
                    int /*ordinal*/) {
  refuse();
}
void copy_bytes(const Context& /*context*/, const void* /*from*/, void* /*to*/, std::size_t /*bytes*/,
                int /*ordinal*/) {
  refuse();
}
void fill_bytes(const Context& /*context*/, void* /*memory*/, int /*byte*/, std::size_t /*bytes*/,
                int /*ordinal*/) {
  refuse();
}
void check_memory(const Context& /*context*/, const char* /*what*/, const void* /*data*/, Device /*device*/) {
  refuse();
}
MemoryPool& device_pool(const Context& /*context*/, int /*ordinal*/) { refuse(); }
MemoryPool& pinned_pool(const Context& /*context*/, int /*ordinal*/) { refuse(); }
void run_codec_job(const Site& /*site*/, const kernels::codecs::Job& /*job*/) { refuse(); }
void run_kmeans_task(const Site& /*site*/, const kernels::kmeans::Task& /*task*/) { refuse(); }
void mark_ids(const Site& /*site*/, const kernels::Marking& /*marking*/, int* /*passing*/) { refuse(); }
void copy_rows(const Site& /*site*/, const kernels::RowCopy& /*copy*/) { refuse(); }
void merge_lists(const Site& /*site*/, const kernels::Merge& /*merge*/) { refuse(); }
void exclude_own_ids(const Site& /*site*/, const kernels::Exclusion& /*exclusion*/) { refuse(); }
void synchronize(const Context& /*context*/, int /*ordinal*/) { refuse(); }
void download(const Context& /*context*/, const Vectors& /*from*/, void* /*dense_host_rows*/) { refuse(); }
void upload(const Context& /*context*/, const Results& /*from*/, const Results& /*to*/) { refuse(); }

bool has_cublas() { return false; }
std::unique_ptr<PairEngine> make_pair_engine(const Site& /*site*/, const Pairing& /*pairing*/) { refuse(); }
FitPlan plan_fits(const Site& /*site*/, std::int64_t /*samples*/, int /*features*/, int /*targets*/) {
  refuse();
}
void fit(const Site& /*site*/, const kernels::Models& /*models*/, const FitPlan& /*plan*/,
         std::int64_t /*crews*/, std::byte* /*scratch*/) {
  refuse();
}

std::int32_t list_passing(const Site& /*site*/, kernels::RowList /*rows*/, const std::uint32_t* /*mask*/,
                          std::int32_t* /*to*/) {
  refuse();
}
void mark_rows(const Site& /*site*/, kernels::RowList /*rows*/, std::uint32_t* /*mask*/,
               std::int64_t /*words*/) {
  refuse();
}
void gather_rows(const Site& /*site*/, const Vectors& /*from*/, kernels::RowList /*rows*/, void* /*to*/) {
  refuse();
}
void rename_rows(const Site& /*site*/, kernels::RowList /*rows*/, std::int64_t* /*ids*/,
                 std::int64_t /*count*/) {
  refuse();
}

std::unique_ptr<Backend> make_list_backend(const Context& /*context*/, int /*ordinal*/,
                                           const Vectors& /*rows*/, const IndexShape& /*shape*/,
                                           bool /*borrow*/, const Partition& /*partition*/) {
  refuse();
}
std::unique_ptr<Backend> make_list_backend(const Context& /*context*/, int /*ordinal*/,
                                           const CodedRows& /*rows*/, const IndexShape& /*shape*/,
                                           const Partition& /*partition*/) {
  refuse();
}

std::unique_ptr<Backend> make_backend(const Context& /*context*/, int /*ordinal*/, const Vectors& /*rows*/,
                                      const IndexShape& /*shape*/, bool /*borrow*/) {
  refuse();
}

}  // namespace nearcode::engine::cuda
