// Shapes and addresses are those in the README of ann-benchmarks and in big-ann-benchmarks' datasets.py.
#include "tools/cli/catalogue.hpp"

#include <fmt/format.h>

namespace nearcode::cli {
namespace {

std::vector<RemoteFile> ann_benchmarks(const char* name) {
  return {{fmt::format("https://ann-benchmarks.com/{}.hdf5", name)}};
}

/// The smaller sets are the first rows of the one published base, each with a truth of its own.
StandardSet bigann(int millions) {
  const std::string site = "https://dl.fbaipublicfiles.com/billion-scale-ann-benchmarks/";
  const std::int64_t rows = millions * std::int64_t{1'000'000};
  RemoteFile base{site + "bigann/base.1B.u8bin"};
  std::string name = "bigann-1b";
  std::string truth = "bigann/GT.public.1B.ibin";
  if (millions < 1000) {
    base.first_bytes = 8 + 128 * rows;
    base.suffix = fmt::format(".crop_nb_{}", rows);
    name = fmt::format("bigann-{}m", millions);
    truth = fmt::format("GT_{0}M/bigann-{0}M", millions);
  }
  return {name,
          rows,
          128,
          10'000,
          Metric::euclidean,
          {base, {site + "bigann/query.public.10K.u8bin"}, {site + truth}}};
}

}  // namespace

std::vector<StandardSet> standard_sets() {
  return {
      {"sift1m", 1'000'000, 128, 10'000, Metric::euclidean, ann_benchmarks("sift-128-euclidean")},
      {"gist1m", 1'000'000, 960, 1000, Metric::euclidean, ann_benchmarks("gist-960-euclidean")},
      {"glove-25", 1'183'514, 25, 10'000, Metric::cosine, ann_benchmarks("glove-25-angular")},
      {"glove-50", 1'183'514, 50, 10'000, Metric::cosine, ann_benchmarks("glove-50-angular")},
      {"glove-100", 1'183'514, 100, 10'000, Metric::cosine, ann_benchmarks("glove-100-angular")},
      {"glove-200", 1'183'514, 200, 10'000, Metric::cosine, ann_benchmarks("glove-200-angular")},
      {"deep-10m", 9'990'000, 96, 10'000, Metric::cosine, ann_benchmarks("deep-image-96-angular")},
      {"fashion-mnist", 60'000, 784, 10'000, Metric::euclidean,
       ann_benchmarks("fashion-mnist-784-euclidean")},
      bigann(10),
      bigann(100),
      bigann(1000),
  };
}

}  // namespace nearcode::cli
