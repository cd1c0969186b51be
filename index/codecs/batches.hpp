// How rows in any memory pass through a codec, in bounded scratch.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "engine/codec_jobs.hpp"

namespace nearcode::codecs {

using engine::Array;
using engine::Site;
namespace jobs = kernels::codecs;

/// A host array as a site reads it: in place on the CPU, so it must outlive this, and copied on a GPU.
template <class T>
class Mirror {
 public:
  Mirror(const Site& site, const std::vector<T>& values) : data_(values.data()) {
    if (!site.device().is_cuda() || values.empty()) return;
    copy_ = site.copy_of(values.data(), Device::cpu(), std::ssize(values), "a codec");
    data_ = copy_.data();
  }
  Mirror(const Site& site, std::vector<T>&& values) = delete;

  [[nodiscard]] const T* data() const { return data_; }

 private:
  Array<T> copy_;
  const T* data_;
};

/// A dense matrix, and its transpose.
template <class T>
MatrixView<T> matrix(const Site& site, T* values, std::int64_t rows, std::int64_t columns) {
  return {values, rows, columns, site.device()};
}

template <class T>
MatrixView<const T> reading(const MatrixView<T>& view) {
  return {view.data, view.rows, view.columns, view.device, view.row_stride, view.column_stride};
}

template <class T>
MatrixView<T> transposed(const MatrixView<T>& view) {
  return {view.data, view.columns, view.rows, view.device, view.column_stride, view.row_stride};
}

/// Dense rows of results, in any memory.
struct Output {
  void* data = nullptr;
  std::int64_t row_bytes = 0;
  Device device = Device::cpu();
};

/// How many of `rows` to work on at once, if each takes `bytes_each` of scratch.
std::int64_t batch_rows(const Site& site, std::int64_t rows, std::int64_t bytes_each);

class Batches {
 public:
  struct Batch {
    Vectors input;  ///< in the site's memory, with any strides
    void* output;   ///< also there
    jobs::BadRow bad;
  };

  /// `scratch_bytes` is what the caller will allocate for each row of a batch.
  Batches(const Site& site, const Vectors& input, const Output& output, std::int64_t scratch_bytes);

  [[nodiscard]] std::int64_t capacity() const { return capacity_; }

  /// Calls `work` on each batch, and refuses the first row that it reports. However it ends, no kernel is
  /// still running.
  void run(const std::function<void(const Batch&)>& work) const;

 private:
  const Site& site_;
  Vectors input_;
  Output output_;
  bool stages_input_;
  bool stages_output_;
  std::int64_t capacity_;
};

}  // namespace nearcode::codecs
