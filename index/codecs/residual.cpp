#include "index/codecs/residual.hpp"

#include <algorithm>

namespace nearcode::codecs {
namespace {

/// Where rows are scarce, their lesser paths stand in for more. Among few codewords those are too much worse.
int paths_to_learn_from(const CodecParts& parts, std::int64_t rows) {
  const std::int64_t codewords = codewords_of(parts);
  return static_cast<int>(
      std::clamp<std::int64_t>(std::min(rows_a_codeword * codewords / rows, codewords / 16), 1, parts.beam));
}

/// Learns scaled codebooks from a scaled sample.
class ResidualTrainer {
 public:
  ResidualTrainer(const Training& training, CodecParts& parts, const MatrixView<const float>& rows)
      : site_(training.site),
        parts_(parts),
        seed_(training.seed),
        rows_(rows),
        codewords_(codewords_of(parts)),
        book_size_(codewords_ * parts.dimension),
        most_taken_(paths_to_learn_from(parts, rows.rows)),
        codebooks_(site_.array<float>(codebooks_size(parts), "a codec")),
        residuals_(site_.array<float>(most_taken_ * rows.rows * rows.columns, "the residuals of the sample")),
        sums_(site_.array<float>(book_size_, "the sums of clusters")),
        counts_(site_.array<int>(codewords_, "the sums of clusters")),
        search_(site_, parts, rows.rows, batch_rows(site_, rows.rows, BeamSearch::scratch_bytes(parts))),
        guard_(site_) {
    parts.codebooks.resize(codebooks_.size());
  }

  /// k-means on what the beams leave.
  void learn(int stage, const Phase& phase) {
    const Vectors rows = residuals(stage, std::min(width_before(parts_, stage), most_taken_));
    std::ranges::copy(cluster(site_, rows, codewords_, {.seed = seed_ + stage}, phase), codebook(stage));
    upload(stage);
  }

  void extend(int number) const {
    const Stage stage(site_.context(), parts_, parts_.codebooks.data(), number);
    const BeamSearch::PlacedStage placed(site_, stage);
    const Site::Guard guard(site_);
    search_.extend(rows_, codebooks_.data(), placed);
  }

  /// Least squares over all the codebooks, given the codes, by Gauss-Seidel: each codeword in turn moves by
  /// the mean error of its rows. Indices of different stages are nearly independent, so few sweeps settle it.
  void refit() {
    const int books = parts_.spec.books;
    constexpr int sweeps = 2;
    for (int turn = 0; turn < sweeps * books; ++turn) {
      const int stage = turn % books;
      jobs::Indices indices = search_.after(books).best(rows_.rows);
      indices.data += stage;
      indices.rows = 1;
      engine::run(site_,
                  jobs::SumByIndex{residuals(books, 1), indices, codewords_, sums_.data(), counts_.data()});
      const std::vector<float> sums = site_.download(sums_.data(), sums_.size());
      const std::vector<int> counts = site_.download(counts_.data(), counts_.size());
      for (std::int64_t i = 0; i < book_size_; ++i)
        codebook(stage)[i] += sums[i] / static_cast<float>(std::max(counts[i / parts_.dimension], 1));
      upload(stage);
    }
  }

 private:
  [[nodiscard]] float* codebook(int stage) const { return &parts_.codebooks[stage * book_size_]; }

  void upload(int stage) const {
    site_.copy(codebook(stage), Device::cpu(), codebooks_.data() + stage * book_size_, site_.device(),
               book_size_);
  }

  [[nodiscard]] MatrixView<const float> residuals(int stages, int width) const {
    engine::run(site_, jobs::Residuals{rows_, search_.after(stages), width, stages, codewords_,
                                       codebooks_.data(), residuals_.data()});
    return reading(matrix(site_, residuals_.data(), width * rows_.rows, rows_.columns));
  }

  const Site& site_;
  CodecParts& parts_;
  std::uint64_t seed_;
  MatrixView<const float> rows_;
  int codewords_;
  std::int64_t book_size_;
  int most_taken_;  ///< how many residuals of each row k-means gets
  Array<float> codebooks_;
  Array<float> residuals_;
  Array<float> sums_;
  Array<int> counts_;
  BeamSearch search_;
  Site::Guard guard_;
};

}  // namespace

ResidualTables::ResidualTables(const Context& context, const CodecParts& parts)
    : scale(scale_toward(scaled_magnitude, parts.codebooks)), codebooks(scaled(parts.codebooks, scale)) {
  for (int stage = 0; stage < parts.spec.books; ++stage)
    stages.emplace_back(context, parts, codebooks.data(), stage);
}

void train_residual(const Training& training, CodecParts& parts, const Phase& phase) {
  constexpr int rounds = 3;
  const double scale = scale_toward(scaled_magnitude, training.ranges);
  const Sample sample = training.draw(training.site, training.sample_rows, scale);
  ResidualTrainer trainer(training, parts, sample.rows);
  const double books = parts.spec.books;
  for (int stage = 0; stage < parts.spec.books; ++stage) {
    trainer.learn(stage, phase.part(0, 0.55).part(stage / books, (stage + 1) / books));
    trainer.extend(stage);
  }
  for (int round = 0; round < rounds; ++round) {
    for (int stage = 0; round > 0 && stage < parts.spec.books; ++stage) trainer.extend(stage);
    trainer.refit();
    phase.part(0.55, 1).reached((round + 1.0) / rounds);
  }
  parts.codebooks = scaled(parts.codebooks, 1 / scale);
}

void encode_residual(const Site& site, const CodecParts& parts, const ResidualTables& tables,
                     const Vectors& rows, const Output& codes) {
  const Mirror codebooks(site, tables.codebooks);
  std::vector<BeamSearch::PlacedStage> stages;
  stages.reserve(tables.stages.size());
  for (const Stage& stage : tables.stages) stages.emplace_back(site, stage);
  const Batches batches(
      site, rows, codes,
      4 * parts.dimension + BeamSearch::beam_bytes(parts) + BeamSearch::scratch_bytes(parts));
  const BeamSearch search(site, parts, batches.capacity(), batches.capacity());
  const auto converted = site.array<float>(batches.capacity() * parts.dimension, "a codec's batch");
  batches.run([&](const Batches::Batch& batch) {
    const std::int64_t count = batch.input.rows;
    engine::run(site, jobs::Convert{batch.input, converted.data(), batch.bad, tables.scale, scaled_limit});
    for (const BeamSearch::PlacedStage& stage : stages)
      search.extend(reading(matrix(site, converted.data(), count, parts.dimension)), codebooks.data(), stage);
    engine::run(site, jobs::Pack{search.after(parts.spec.books).best(count), layout_of(parts),
                                 static_cast<std::uint8_t*>(batch.output)});
  });
}

void decode_residual(const Site& site, const CodecParts& parts, int stages, const Vectors& codes,
                     const Output& rows) {
  const Mirror codebooks(site, parts.codebooks);
  Batches(site, codes, rows, 0).run([&](const Batches::Batch& batch) {
    engine::run(site, jobs::AddCodewords{batch.input,
                                         {stages, parts.spec.bits},
                                         parts.dimension,
                                         codebooks.data(),
                                         static_cast<float*>(batch.output)});
  });
}

}  // namespace nearcode::codecs
