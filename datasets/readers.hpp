// The readers behind `open_vectors` and `load_vectors`.
#pragma once

#include <memory>
#include <optional>

#include "datasets/file.hpp"
#include "datasets/format.hpp"
#include "nearcode/datasets.hpp"

namespace nearcode::datasets {

class Reader : public VectorReader {
 public:
  /// All its rows in place, if they lie in a file as they would be delivered.
  [[nodiscard]] virtual std::optional<LoadedVectors> map() const { return {}; }
};

/// Text whose first rows were taken as float32 has a later number with too many digits.
struct NeedsFloat64 : InvalidInput {
  using InvalidInput::InvalidInput;
};

std::unique_ptr<Reader> open_text(InputFile file, const ReadOptions& options);
std::unique_ptr<Reader> open_binary(InputFile file, const Format& format, const ReadOptions& options);
std::unique_ptr<Reader> open_hdf5(const Location& location, const ReadOptions& options);

}  // namespace nearcode::datasets
