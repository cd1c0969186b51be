#include "index/codecs/product.hpp"

#include <algorithm>

#include "nearcode/assign.hpp"

namespace nearcode::codecs {
namespace {

/// Codebooks of one width, which one call of `assign` or `kmeans` can take.
struct Group {
  int first;
  int count;
  int width;

  [[nodiscard]] VectorSets runs(const Split& split, Vectors rows) const {
    const std::int64_t column_stride = rows.column_stride;
    rows = VectorSets(rows, rows.dimension, column_stride)[split.first(first)];
    rows.dimension = width;
    return {rows, count, width * column_stride};
  }

  [[nodiscard]] VectorSets codebooks(const CodecParts& parts, const float* all, Device memory) const {
    const std::int64_t stride = split_of(parts).width(0);
    const std::int64_t each = codewords_of(parts) * stride;
    return {MatrixView<const float>{all + first * each, codewords_of(parts), width, memory, stride}, count,
            each};
  }
};

std::vector<Group> groups_of(const Split& split) {
  std::vector<Group> groups;
  if (split.wide_books > 0) groups.push_back({0, split.wide_books, split.narrow + 1});
  if (split.narrow > 0) groups.push_back({split.wide_books, split.books - split.wide_books, split.narrow});
  return groups;
}

}  // namespace

// An odd number of cache lines apart, a row's indices do not evict each other.
IndexArray::IndexArray(const Site& site, const Split& split, std::int64_t capacity)
    : books_(split.filled_books()),
      stride_(capacity < 64 ? capacity : round_up<std::int64_t>(capacity, 16) + 8),
      device_(site.device()),
      memory_(site.array<std::int64_t>(books_ * stride_, "a codec's indices")) {}

void assign_runs(const Site& site, const CodecParts& parts, const float* codebooks, const Vectors& rows,
                 const jobs::Indices& indices) {
  const Split split = split_of(parts);
  for (const Group& group : groups_of(split)) {
    jobs::Indices own = indices;
    own.data += group.first * indices.row_stride;
    own.rows = group.count;
    assign(site.context(), group.codebooks(parts, codebooks, site.device()), group.runs(split, rows), own);
  }
}

void cluster_runs(const Site& site, const Vectors& rows, CodecParts& parts, KMeansOptions options,
                  const Phase& phase) {
  const Split split = split_of(parts);
  const std::int64_t codewords = codewords_of(parts);
  const bool has_start = !parts.codebooks.empty();
  parts.codebooks.resize(codebooks_size(parts));
  for (const Group& group : groups_of(split)) {
    if (has_start) options.initial = group.codebooks(parts, parts.codebooks.data(), Device::cpu());
    const double books = split.filled_books();
    const std::vector<float> found =
        cluster(site, group.runs(split, rows), codewords_of(parts), options,
                phase.part(group.first / books, (group.first + group.count) / books));
    for (std::int64_t i = 0; i < group.count * codewords; ++i) {
      std::copy_n(&found[i * group.width], group.width,
                  &parts.codebooks[(group.first * codewords + i) * split.width(0)]);
    }
  }
}

std::vector<float> codebook_columns(const CodecParts& parts, double scale) {
  const Split split = split_of(parts);
  const std::int64_t codewords = codewords_of(parts);
  std::vector<float> columns(parts.dimension * codewords);
  for (int book = 0; book < split.books; ++book) {
    for (std::int64_t index = 0; index < codewords; ++index) {
      const float* codeword = &parts.codebooks[(book * codewords + index) * split.width(0)];
      for (int i = 0; i < split.width(book); ++i)
        columns[(split.first(book) + i) * codewords + index] = static_cast<float>(codeword[i] * scale);
    }
  }
  return columns;
}

void train_product(const Training& training, CodecParts& parts, const Phase& phase) {
  const bool is_score_aware = parts.parallel_weight != 1;
  const Phase plain = phase.part(0, is_score_aware ? 0.5 : 1);
  if (is_score_aware) check_score_aware(parts);
  if (parts.spec.kind == CodecKind::opq) {
    train_rotation(training, parts, plain);
  } else {
    const Sample sample = training.draw(training.site, training.sample_rows);
    cluster_runs(training.site, sample.rows, parts, {.seed = training.seed}, plain);
  }
  if (is_score_aware) train_score_aware(training, parts, phase.part(0.5, 1));
}

void encode_product(const Site& site, const CodecParts& parts, const Vectors& rows, const Output& codes) {
  const Split split = split_of(parts);
  const std::int64_t dimension = parts.dimension;
  const bool rotates = parts.spec.kind == CodecKind::opq;
  const bool is_score_aware = parts.parallel_weight != 1;
  const double scale = is_score_aware ? scale_toward(scaled_magnitude, parts.codebooks) : 1;
  const std::vector<float> host_columns =
      is_score_aware ? codebook_columns(parts, scale) : std::vector<float>();
  const Mirror codebooks(site, parts.codebooks);
  const Mirror rotation(site, parts.rotation);
  const Mirror columns(site, host_columns);

  const bool is_plain = rows.type == ElementType::float32 && rows.column_stride == 1;
  const int conversions = (rotates && !is_plain) || is_score_aware ? 1 : 0;
  const int copies = conversions + (rotates ? 1 : 0);
  const Batches batches(site, rows, codes, 8 * split.filled_books() + 4 * copies * dimension);
  const IndexArray all_indices(site, split, batches.capacity());
  const auto scratch = site.array<float>(copies * batches.capacity() * dimension, "a codec's batch");
  batches.run([&](const Batches::Batch& batch) {
    Vectors input = batch.input;
    const auto converted = matrix(site, scratch.data(), input.rows, dimension);
    if (rotates) {
      const auto rotated =
          matrix(site, scratch.data() + conversions * input.rows * dimension, input.rows, dimension);
      // Rows that need no converting need no check either: a bad value spoils the rotated row, which gets -1.
      MatrixView<const float> left = reading(converted);
      if (is_plain) {
        left.data = static_cast<const float*>(input.data);
        left.row_stride = input.row_stride;
      } else {
        engine::run(site, jobs::Convert{input, converted.data, batch.bad});
      }
      engine::run(site, jobs::Multiply{.left = left,
                                       .right = matrix(site, rotation.data(), dimension, dimension),
                                       .out = rotated,
                                       .may_skip_zeros = true});
      input = rotated;
    }
    const jobs::Indices indices = all_indices.first(input.rows);
    assign_runs(site, parts, codebooks.data(), input, indices);
    if (is_score_aware) {
      engine::run(site,
                  jobs::Convert{.from = input, .to = converted.data, .scale = scale, .limit = scaled_limit});
      engine::run(site, jobs::Rebalance{converted.data, indices, split, codewords_of(parts), columns.data(),
                                        parts.parallel_weight});
    }
    engine::run(site,
                jobs::Pack{indices, layout_of(parts), static_cast<std::uint8_t*>(batch.output), batch.bad});
  });
}

void decode_product(const Site& site, const CodecParts& parts, const Vectors& codes, const Output& rows) {
  const std::int64_t dimension = parts.dimension;
  const bool rotates = parts.spec.kind == CodecKind::opq;
  const Mirror codebooks(site, parts.codebooks);
  const Mirror rotation(site, parts.rotation);
  const Batches batches(site, codes, rows, rotates ? 4 * dimension : 0);
  const auto scratch = site.array<float>(rotates ? batches.capacity() * dimension : 0, "a codec's batch");
  batches.run([&](const Batches::Batch& batch) {
    const auto output = matrix(site, static_cast<float*>(batch.output), batch.input.rows, dimension);
    const auto joined = rotates ? matrix(site, scratch.data(), output.rows, dimension) : output;
    engine::run(site, jobs::Concatenate{batch.input, layout_of(parts), split_of(parts), codebooks.data(),
                                        joined.data});
    if (!rotates) return;
    engine::run(
        site, jobs::Multiply{reading(joined), transposed(matrix(site, rotation.data(), dimension, dimension)),
                             output});
  });
}

}  // namespace nearcode::codecs
