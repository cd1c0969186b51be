// Training of opq, which takes turns between the codebooks and the rotation that
// brings the rows nearest to their codewords. Both follow from the sums of the rows that share a codeword.
#include <algorithm>
#include <numeric>
#include <random>

#include "index/codecs/product.hpp"

namespace nearcode::codecs {
namespace {

using Square = std::vector<float>;

double norm_of(const Square& values) {
  double squares = 0;
  for (const double value : values) squares += value * value;
  return std::sqrt(squares);
}

/// Replaces a matrix by the nearest orthogonal one, with the scaled Newton-Schulz iteration, which needs
/// products alone. Its singular values are expected between `least` and `most`; smaller ones take longer.
/// Returns false, and changes nothing, if the matrix is singular.
bool orthogonalise(const Site& site, std::int64_t size, Square& values, double least, double most) {
  constexpr int most_steps = 50;
  constexpr double settled = 1e-7;
  const auto memory = site.array<float>(3 * size * size, "the rotation");
  const Site::Guard guard(site);
  auto current = matrix(site, memory.data(), size, size);
  auto next = matrix(site, memory.data() + size * size, size, size);
  const auto factor = matrix(site, memory.data() + 2 * size * size, size, size);
  site.copy(scaled(values, 1 / most).data(), Device::cpu(), current.data, site.device(), size * size);
  double low = least / most;
  for (int step = 0; step < most_steps; ++step) {
    // The best stretch would take the largest singular values down to the smallest, and lose their digits.
    const double trusted = std::max(low, 0.05);
    const double stretch = std::sqrt(3 / (1 + trusted + trusted * trusted));
    const double linear = 1.5 * stretch;
    const double cubic = -0.5 * stretch * stretch * stretch;
    low = std::min(linear * low + cubic * low * low * low, 1.0);
    engine::run(site, jobs::Multiply{transposed(reading(current)), reading(current), factor});
    engine::run(
        site, jobs::ScaleAndShift{factor.data, size, static_cast<float>(cubic), static_cast<float>(linear)});
    engine::run(site, jobs::Multiply{reading(current), reading(factor), next});
    std::swap(current, next);
    if (low < 1 - settled) continue;
    // The error after a step is about the square of its factor's distance from the identity.
    Square change = site.download(factor.data, size * size);
    for (std::int64_t i = 0; i < size; ++i) change[i * size + i] -= 1;
    if (norm_of(change) > 1e-3 * std::sqrt(size)) continue;
    values = site.download(current.data, size * size);
    return true;
  }
  return false;
}

Square identity(std::int64_t size) {
  Square values(size * size);
  for (std::int64_t i = 0; i < size; ++i) values[i * size + i] = 1;
  return values;
}

Square random_rotation(const Site& site, std::int64_t size, std::uint64_t seed) {
  std::mt19937 random(seed);
  Square values(size * size);
  for (float& value : values) value = static_cast<float>(static_cast<double>(random()) * 0x1p-31 - 1);
  const double most = norm_of(values);
  return orthogonalise(site, size, values, 0.1 / std::sqrt(size), most) ? values : identity(size);
}

/// A codec on its way, with what momentum needs.
struct Attempt {
  CodecParts parts;
  Square last_target = {};
  double explained = 0;  ///< the rows' squared lengths, less their squared errors
};

/// The turns, on rows that are centred and of moderate size.
class Alternation {
 public:
  Alternation(const Site& site, const CodecParts& shape, const MatrixView<const float>& rows)
      : site_(site),
        split_(split_of(shape)),
        codewords_(codewords_of(shape)),
        size_(shape.dimension),
        rows_(rows),
        rotated_(site.array<float>(rows.rows * size_, "the rotated sample")),
        indices_(site, split_, rows.rows),
        counts_(site.array<int>(split_.filled_books() * codewords_, "the sums of clusters")),
        sums_(site.array<float>(counts_.size() * size_, "the sums of clusters")) {}

  Vectors rotate(const CodecParts& parts) const {
    const Mirror rotation(site_, parts.rotation);
    const Site::Guard guard(site_);
    const auto rotated = matrix(site_, rotated_.data(), rows_.rows, size_);
    engine::run(site_, jobs::Multiply{rows_, matrix(site_, rotation.data(), size_, size_), rotated});
    return rotated;
  }

  void take_turn(Attempt& attempt) {
    CodecParts& parts = attempt.parts;
    find_clusters(parts);
    attempt.explained = centre_codewords(parts);

    // A little of the present rotation holds the directions that the rows leave open.
    constexpr double damping = 1e-4;
    Square target = correlation(parts);
    const double norm = norm_of(target);
    if (norm == 0) return;
    for (std::size_t i = 0; i < target.size(); ++i)
      target[i] = static_cast<float>(target[i] / norm + damping * parts.rotation[i]);
    if (!orthogonalise(site_, size_, target, damping, 1.01)) return;

    // Turns are short and keep their direction, so momentum saves most of them.
    constexpr double momentum = 0.9;
    parts.rotation = target;
    if (!attempt.last_target.empty()) {
      Square ahead(target.size());
      for (std::size_t i = 0; i < target.size(); ++i)
        ahead[i] = static_cast<float>((1 + momentum) * target[i] - momentum * attempt.last_target[i]);
      if (orthogonalise(site_, size_, ahead, 1, 1.01 + 2 * momentum)) parts.rotation = std::move(ahead);
    }
    attempt.last_target = std::move(target);
    centre_codewords(parts);
  }

 private:
  void find_clusters(const CodecParts& parts) {
    const Mirror codebooks(site_, parts.codebooks);
    const Site::Guard guard(site_);
    const jobs::Indices indices = indices_.first(rows_.rows);
    assign_runs(site_, parts, codebooks.data(), rotate(parts), indices);
    engine::run(site_,
                jobs::SumByIndex{rows_, indices, static_cast<int>(codewords_), sums_.data(), counts_.data()});
    host_sums_.resize(sums_.size());
    site_.copy(sums_.data(), site_.device(), host_sums_.data(), Device::cpu(), sums_.size());
    host_counts_ = site_.download(counts_.data(), counts_.size());
  }

  [[nodiscard]] MatrixView<const float> sums_of(std::int64_t book) const {
    return {&host_sums_[book * codewords_ * size_], codewords_, size_};
  }

  /// A codebook's columns of a square matrix.
  template <class T>
  MatrixView<T> columns_of(T* square, int book) const {
    return {square + split_.first(book), size_, split_.width(book), Device::cpu(), size_};
  }

  template <class Task>
  void for_each_book(const Task& task) const {
    site_.threads().for_each(split_.filled_books(),
                             [&](std::int64_t book, int /*worker*/) { task(static_cast<int>(book)); });
  }

  static void multiply_here(const jobs::Multiply& job) { jobs::run_on_cpu(job, 0, job.items()); }

  /// Moves each codeword in use to the mean of its rotated rows, and returns what they then explain.
  double centre_codewords(CodecParts& parts) const {
    std::vector<double> explained(split_.books);
    for_each_book([&](int book) {
      const int width = split_.width(book);
      std::vector<float> totals(codewords_ * width);
      multiply_here({sums_of(book),
                     reading(columns_of(parts.rotation.data(), book)),
                     {totals.data(), codewords_, width}});
      for (std::int64_t index = 0; index < codewords_; ++index) {
        const auto count = static_cast<float>(host_counts_[book * codewords_ + index]);
        float* codeword = &parts.codebooks[(book * codewords_ + index) * split_.width(0)];
        for (int i = 0; i < width && count > 0; ++i) {
          codeword[i] = totals[index * width + i] / count;
          explained[book] += double{codeword[i]} * totals[index * width + i];
        }
      }
    });
    return std::accumulate(explained.begin(), explained.end(), 0.0);
  }

  /// The rows, transposed, times their codewords. The best rotation is the orthogonal matrix nearest to it.
  [[nodiscard]] Square correlation(const CodecParts& parts) const {
    Square result(size_ * size_);
    for_each_book([&](int book) {
      const MatrixView<const float> codebook = {&parts.codebooks[book * codewords_ * split_.width(0)],
                                                codewords_, split_.width(book), Device::cpu(),
                                                split_.width(0)};
      multiply_here({transposed(codebook), sums_of(book), transposed(columns_of(result.data(), book))});
    });
    return result;
  }

  const Site& site_;
  Split split_;
  std::int64_t codewords_;
  std::int64_t size_;
  MatrixView<const float> rows_;
  Array<float> rotated_;
  IndexArray indices_;
  Array<int> counts_;
  Array<float> sums_;
  std::vector<int> host_counts_;
  std::vector<float> host_sums_;
};

/// The mean of a few rows is near enough.
std::vector<float> centre_of(const Training& training) {
  const Sample few = training.draw(Site(training.site.context(), Device::cpu()),
                                   std::min<std::int64_t>(training.sample_rows, 1024));
  std::vector<double> sums(few.rows.columns);
  for (std::int64_t row = 0; row < few.rows.rows; ++row) {
    for (std::int64_t i = 0; i < few.rows.columns; ++i) sums[i] += few.rows(row, i);
  }
  std::vector<float> centre(sums.size());
  for (std::size_t i = 0; i < sums.size(); ++i)
    centre[i] = static_cast<float>(sums[i] / static_cast<double>(few.rows.rows));
  return centre;
}

/// Makes codebooks for centred and scaled rows into codebooks for the rows themselves.
void restore(CodecParts& parts, const std::vector<float>& centre, double scale) {
  const Split split = split_of(parts);
  const std::int64_t codewords = codewords_of(parts);
  for (int book = 0; book < split.books; ++book) {
    for (int i = 0; i < split.width(book); ++i) {
      double shift = 0;
      for (std::int64_t row = 0; row < parts.dimension; ++row)
        shift += double{centre[row]} * parts.rotation[row * parts.dimension + split.first(book) + i];
      for (std::int64_t index = 0; index < codewords; ++index) {
        float& value = parts.codebooks[(book * codewords + index) * split.width(0) + i];
        value = static_cast<float>(value / scale + shift);
      }
    }
  }
}

}  // namespace

void train_rotation(const Training& training, CodecParts& parts, const Phase& phase) {
  constexpr int trial_turns = 4;
  constexpr int turns = 20;
  const Site& site = training.site;
  if (training.sample_rows <= codewords_of(parts)) {  // every row becomes a codeword
    parts.rotation = identity(parts.dimension);
    return cluster_runs(site, training.draw(site, training.sample_rows).rows, parts, {.seed = training.seed},
                        phase);
  }
  const std::vector<float> centre = centre_of(training);
  const double scale = scale_toward(1, training.ranges);
  const Sample sample = training.draw(site, training.sample_rows, scale, centre);
  Alternation alternation(site, parts, sample.rows);

  // Columns that are alike are often neighbours, which no rotation improves on for long. But where a few
  // columns hold most of the variance, the turns do not get far from the identity. So both starts are tried.
  const Phase trials = phase.part(0, 0.35);
  std::vector<Attempt> attempts(2, {parts});
  attempts[0].parts.rotation = identity(parts.dimension);
  attempts[1].parts.rotation = random_rotation(site, parts.dimension, training.seed);
  for (int number = 0; number < 2; ++number) {
    Attempt& attempt = attempts[number];
    cluster_runs(site, alternation.rotate(attempt.parts), attempt.parts,
                 {.seed = training.seed, .iterations = 2}, trials.part(number / 2.0, (number + 1) / 2.0));
    for (int turn = 0; turn < trial_turns; ++turn) alternation.take_turn(attempt);
  }
  Attempt& best = attempts[attempts[1].explained > attempts[0].explained ? 1 : 0];
  for (int turn = trial_turns; turn < turns; ++turn) {
    alternation.take_turn(best);
    phase.part(0.35, 0.9).reached((turn + 1.0 - trial_turns) / (turns - trial_turns));
  }
  parts = std::move(best.parts);
  cluster_runs(site, alternation.rotate(parts), parts,
               {.seed = training.seed, .method = KMeansMethod::lloyd, .iterations = 4}, phase.part(0.9, 1));
  restore(parts, centre, scale);
}

}  // namespace nearcode::codecs
