// One tile of `pairwise`, blocked for the caches as a BLAS does it. Part of dense.cpp, once for each target.
//
// For each slab of the dimensions, a's rows are read once. Blocks of b's rows then pass through the
// second-level cache, and each panel of a's rows meets the whole block from the first. The last slab also
// turns the sums into distances, while they are still in the cache.
//
// A thin tile only waits for memory, so its long side streams past the few rows of the other, unpacked.

/// Turns sums into estimates, and returns whether any is doubtful. The compiler vectorises two loops, but not
/// one.
template <Metric metric, bool are_products, class Out>
bool estimate_row(Out* HWY_RESTRICT sums, std::int64_t count, Out left, const Out* HWY_RESTRICT right) {
  std::conditional_t<sizeof(Out) == sizeof(double), std::int64_t, std::int32_t> doubts = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    sums[i] = are_products ? Estimates<Out>::from_product(metric, sums[i], left, right[i])
                           : Estimates<Out>::from_squares(metric, sums[i]);
  }
  for (std::int64_t i = 0; i < count; ++i) doubts |= sums[i] < 0 ? -1 : 0;
  return doubts != 0;
}

/// Widens a row of a doubtful entry. Under cosine it makes a unit vector of it, and returns the squares it
/// had.
double widen_for_distance(const Kernels& exact, Metric metric, const Vectors& rows, std::int64_t row,
                          double* values) {
  exact.widen(rows, row, values);
  if (metric != Metric::cosine) return 0;
  const double squares = exact.squares(values, widened_length(rows.dimension));
  const double gain = 1 / std::sqrt(squares);
  for (std::int64_t i = 0; i < rows.dimension; ++i) values[i] *= gain;
  return squares;
}

/// In few dimensions, adding up the lanes for each row would cost more than a panel does.
bool is_thin(const TileTask& task) {
  return std::min(task.a.rows, task.b.rows) <= most_thin_rows && task.a.dimension > 16 &&
         task.metric != Metric::hamming;
}

template <class Word, class Out>
class TileWork {
 public:
  TileWork(const TileTask& task, const TileScratch& scratch)
      : task_(task),
        scratch_(scratch),
        term_(is_thin(task) && is_euclidean(task.metric) ? Term::squared_difference
                                                         : term_for(task.metric, task.a.dimension)),
        needs_squares_(term_ == Term::product && task.metric != Metric::inner_product) {}

  bool run(const Context& context) {
    const std::int64_t dimension = task_.a.dimension;
    const std::int64_t slabs = divide_up<std::int64_t>(dimension, longest_slab);
    const std::int64_t slab = round_up<std::int64_t>(divide_up(dimension, slabs), 4);
    if (needs_squares_) std::fill_n(scratch_.squares, task_.a.rows + task_.b.rows, 0.0);
    for (first_ = 0; first_ < dimension; first_ += slab) {
      length_ = std::min(slab, dimension - first_);
      is_thin(task_) ? stream_slab(context) : sum_slab(context);
    }
    return is_sound_;
  }

 private:
  static constexpr int width = panel_columns<Word>;
  static constexpr std::int64_t word_values = std::is_integral_v<Word> ? sizeof(Word) : 1;
  static constexpr std::int64_t longest_slab = TileScratch::slab_bytes / sizeof(Word) * word_values;

  static Word* words(std::byte* memory) { return reinterpret_cast<Word*>(memory); }
  [[nodiscard]] Out* measures() const { return reinterpret_cast<Out*>(scratch_.measures); }
  [[nodiscard]] std::int64_t depth() const { return divide_up(length_, word_values); }
  [[nodiscard]] std::int64_t panel_size() const { return round_up<std::int64_t>(depth(), 4) * width; }
  [[nodiscard]] bool is_last_slab() const { return first_ + length_ == task_.a.dimension; }
  [[nodiscard]] bool needs_finish() const {
    return is_last_slab() && (needs_squares_ || term_ == Term::squared_difference);
  }
  [[nodiscard]] Vectors slab_of(const Vectors& rows) const {
    return transposed(transposed(rows).slice(first_, length_));
  }

  void sum_slab(const Context& context) {
    if (needs_squares_ && is_euclidean(task_.metric)) find_centre();
    read_rows(task_.a, words(scratch_.rows), 0);
    // What is summed past the last row is dropped, but must not be slow, as subnormal numbers are.
    for (std::int64_t row = task_.a.rows; row % panel_rows != 0; ++row)
      std::fill_n(words(scratch_.rows) + row * slab_pitch<Word>, depth(), 0);
    const std::int64_t block = TileScratch::block_bytes / sizeof(Word) / panel_size() * width;
    for (std::int64_t column = 0; column < task_.b.rows; column += block) {
      context.throw_if_cancelled();
      const std::int64_t columns = std::min(block, task_.b.rows - column);
      pack_block(column, columns);
      for (std::int64_t row = 0; row < task_.a.rows; row += panel_rows) sum_strip(row, column, columns);
    }
  }

  void stream_slab(const Context& context) {
    if constexpr (std::is_floating_point_v<Word>) {
      context.throw_if_cancelled();
      with_term([&](auto term) HWY_ATTR { stream<term()>(); });
      for (std::int64_t row = 0; needs_finish() && row < task_.a.rows; ++row)
        finish_row(row, 0, task_.b.rows, static_cast<Out*>(task_.tile.data) + row * task_.tile.row_pitch);
    }
  }

  template <Term term>
  void stream() {
    const bool is_a_thin = task_.a.rows <= task_.b.rows;
    const Vectors& few = is_a_thin ? task_.a : task_.b;
    const Vectors& many = is_a_thin ? task_.b : task_.a;
    const std::int64_t few_pitch = is_a_thin ? task_.tile.row_pitch : 1;
    const std::int64_t many_pitch = is_a_thin ? 1 : task_.tile.row_pitch;
    read_rows(few, words(scratch_.rows), is_a_thin ? 0 : task_.a.rows);
    const bool goes_by_columns = is_transposed(many) && !needs_squares_;
    const std::int64_t step = goes_by_columns ? longest_slab : may_read_in_place(many) ? 64 : 8;
    for (std::int64_t first = 0; first < many.rows; first += step) {
      const Vectors part = many.slice(first, std::min(step, many.rows - first));
      if (goes_by_columns) {
        sum_by_columns<term>(few.rows, part);
      } else {
        sum_by_rows<term>(few.rows, part, first + (is_a_thin ? task_.a.rows : 0));
      }
      for (std::int64_t row = 0; row < few.rows; ++row) {
        Out* to = static_cast<Out*>(task_.tile.data) + row * few_pitch + first * many_pitch;
        for (std::int64_t i = 0; i < part.rows; ++i, to += many_pitch) {
          const Word sum = thin_sums(row)[i];
          is_sound_ &= std::isfinite(sum);
          *to = static_cast<Out>(sum) + (first_ > 0 ? *to : 0);
        }
      }
    }
  }

  [[nodiscard]] const Word* thin_row(std::int64_t row) const {
    return words(scratch_.rows) + row * slab_pitch<Word>;
  }
  [[nodiscard]] Word* thin_sums(std::int64_t row) const {
    return words(scratch_.block) + row * slab_pitch<Word>;
  }

  /// Words need no copy where a finite sum shows that they are acceptable.
  [[nodiscard]] bool may_read_in_place(const Vectors& lines) const {
    return lines.type == element_type_of<Word>() && lines.column_stride == 1 && !needs_squares_ &&
           (std::is_same_v<Word, float> || term_ == Term::product);
  }

  template <Term term>
  void sum_by_rows(std::int64_t few, const Vectors& part, std::int64_t place) {
    const bool is_in_place = may_read_in_place(part);
    if (!is_in_place) read_rows(part, words(scratch_.panel), place);
    const Word* rows = is_in_place ? static_cast<const Word*>(part.data) + first_ : words(scratch_.panel);
    const std::int64_t pitch = is_in_place ? part.row_stride : slab_pitch<Word>;
    for (std::int64_t row = 0; row < few; ++row)
      sum_rows<term>(thin_row(row), rows, pitch, part.rows, length_, thin_sums(row));
  }

  template <Term term>
  void sum_by_columns(std::int64_t few, const Vectors& part) {
    constexpr std::int64_t together = 4;
    const Vectors all = transposed(slab_of(part));
    const bool is_in_place = may_read_in_place(all) && part.rows % word_lanes<Word> == 0;
    const std::int64_t pitch = is_in_place ? all.row_stride : slab_pitch<Word>;
    std::fill(thin_sums(0), thin_sums(few), 0);
    for (std::int64_t first = 0; first < length_; first += together) {
      const Vectors some = all.slice(first, std::min(together, length_ - first));
      if (!is_in_place) is_sound_ &= convert_rows(some, words(scratch_.panel), pitch);
      const Word* columns = is_in_place ? static_cast<const Word*>(some.data) : words(scratch_.panel);
      for (std::int64_t row = 0; row < few; ++row)
        add_columns<term>(thin_row(row) + first, columns, pitch, part.rows, some.rows, thin_sums(row));
    }
  }

  void find_centre() {
    const Vectors all = slab_of(task_.all_of_b);
    with_elements(all.data, all.type, [&](const auto* values) HWY_ATTR {
      for (std::int64_t i = 0; i < length_; ++i)
        words(scratch_.centre)[i] =
            static_cast<Word>(centre_of(values + i * all.column_stride, centre_step(all)));
    });
  }

  /// `place` is that of the first row's squares and measure.
  void read_rows(const Vectors& rows, Word* to, std::int64_t place) {
    is_sound_ &= read_slab(slab_of(rows), to, words(scratch_.turned));
    if constexpr (std::is_floating_point_v<Word>) {
      const Word* centre = words(scratch_.centre);
      for (std::int64_t row = 0; needs_squares_ && row < rows.rows; ++row, ++place, to += slab_pitch<Word>) {
        if (is_euclidean(task_.metric)) {
          for (std::int64_t i = 0; i < length_; ++i) to[i] -= centre[i];
        }
        scratch_.squares[place] += dot_product(to, to, length_);
        if (is_last_slab())
          measures()[place] = Estimates<Out>::measure(task_.metric, scratch_.squares[place]);
      }
    }
  }

  void pack_block(std::int64_t first_column, std::int64_t columns) {
    Word* panel = words(scratch_.block);
    for (std::int64_t done = 0; done < columns; done += width, panel += panel_size()) {
      const Vectors rows = task_.b.slice(first_column + done, std::min<std::int64_t>(width, columns - done));
      if constexpr (std::is_floating_point_v<Word>) {
        if (is_transposed(rows) && !needs_squares_) {
          if (rows.rows < width) std::fill_n(panel, panel_size(), 0);
          is_sound_ &= convert_rows(transposed(slab_of(rows)), panel, width);
          continue;
        }
      }
      Word* plain = words(scratch_.panel);
      read_rows(rows, plain, task_.a.rows + first_column + done);
      for (std::int64_t row = rows.rows; row < width; ++row)
        std::fill_n(plain + row * slab_pitch<Word>, depth(), 0);
      transpose(plain, slab_pitch<Word>, width, depth(), panel, width);
    }
  }

  /// Calls `visit` with the term as a constant.
  template <class Visit>
  auto with_term(const Visit& visit) const {  // NOLINT(modernize-use-nodiscard): some visits return nothing
    if constexpr (std::is_integral_v<Word>) {
      return visit(std::integral_constant<Term, Term::differing_bits>());
    } else {
      if (term_ == Term::product) return visit(std::integral_constant<Term, Term::product>());
      return term_ == Term::squared_difference
                 ? visit(std::integral_constant<Term, Term::squared_difference>())
                 : visit(std::integral_constant<Term, Term::absolute_difference>());
    }
  }

  /// One panel of a's rows against the block.
  void sum_strip(std::int64_t first_row, std::int64_t first_column, std::int64_t columns) {
    const auto kernel = with_term([](auto term) HWY_ATTR { return &sum_panels<term(), Word>; });
    const std::int64_t height = std::min<std::int64_t>(panel_rows, task_.a.rows - first_row);
    const std::int64_t pitch = task_.tile.row_pitch;
    const bool adds = first_ > 0;
    Out* out = static_cast<Out*>(task_.tile.data) + first_row * pitch + first_column;
    const Word* rows = words(scratch_.rows) + first_row * slab_pitch<Word>;
    const Word* panel = words(scratch_.block);
    for (std::int64_t done = 0; done < columns; done += width, panel += panel_size()) {
      const std::int64_t count = std::min<std::int64_t>(width, columns - done);
      if constexpr (std::is_same_v<Word, Out>) {
        if (height == panel_rows && count == width) {
          kernel(rows, panel, depth(), out + done, pitch, adds);
          continue;
        }
      }
      Word sums[panel_rows * width];
      kernel(rows, panel, depth(), sums, width, false);
      for (std::int64_t row = 0; row < height; ++row) {
        Out* to = out + row * pitch + done;
        for (std::int64_t i = 0; i < count; ++i)
          to[i] = static_cast<Out>(sums[row * width + i]) + (adds ? to[i] : 0);
      }
    }
    for (std::int64_t row = 0; needs_finish() && row < height; ++row)
      finish_row(first_row + row, first_column, columns, out + row * pitch);
  }

  [[nodiscard]] auto estimator() const {
    if (task_.metric == Metric::cosine) return estimate_row<Metric::cosine, true, Out>;
    if (task_.metric == Metric::euclidean)
      return needs_squares_ ? estimate_row<Metric::euclidean, true, Out>
                            : estimate_row<Metric::euclidean, false, Out>;
    return needs_squares_ ? estimate_row<Metric::sqeuclidean, true, Out>
                          : estimate_row<Metric::sqeuclidean, false, Out>;
  }

  void finish_row(std::int64_t row, std::int64_t first_column, std::int64_t columns, Out* out) {
    const Out own = needs_squares_ ? measures()[row] : 0;
    if (!estimator()(out, columns, own, measures() + task_.a.rows + first_column)) return;
    const Kernels& exact = best_kernels();
    const std::int64_t length = widened_length(task_.a.dimension);
    double* left = scratch_.widened;
    double* right = left + length;
    const double left_squares = widen_for_distance(exact, task_.metric, task_.a, row, left);
    for (std::int64_t i = 0; i < columns; ++i) {
      if (out[i] >= 0) continue;
      const double right_squares = widen_for_distance(exact, task_.metric, task_.b, first_column + i, right);
      double differences = 0;
      exact.keys(Metric::sqeuclidean, {left, nullptr}, {right, nullptr}, 1, length, &differences);
      out[i] = static_cast<Out>(careful_distance(task_.metric, differences, left_squares, right_squares));
    }
  }

  const TileTask& task_;
  const TileScratch& scratch_;
  const Term term_;
  const bool needs_squares_;
  std::int64_t first_ = 0;  ///< the slab's first dimension
  std::int64_t length_ = 0;
  bool is_sound_ = true;
};

bool compute_tile(const Context& context, const TileTask& given, const TileScratch& scratch) {
  TileTask task = given;
  // A matrix of one column lies in memory as one row does, and a row is finished at once.
  if (is_thin(task) && task.tile.row_pitch == 1) std::swap(task.a, task.b);
  const bool writes_float64 = task.tile.type == ElementType::float64;
  if (task.metric == Metric::hamming) {
    return writes_float64 ? TileWork<std::uint32_t, double>(task, scratch).run(context)
                          : TileWork<std::uint32_t, float>(task, scratch).run(context);
  }
  if (writes_float64) return TileWork<double, double>(task, scratch).run(context);
  return task.arithmetic == ElementType::float64 ? TileWork<double, float>(task, scratch).run(context)
                                                 : TileWork<float, float>(task, scratch).run(context);
}
