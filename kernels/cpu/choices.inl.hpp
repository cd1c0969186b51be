// The jobs that choose among codewords: the beam search and score-aware encoding. Part of codecs.cpp, once
// for each target. Codebooks shorter than a vector take the shared scalar arithmetic.

/// The best candidates so far, by rising error. They must be offered by rising number.
class Leaders {
 public:
  explicit Leaders(int size) : size_(size) { errors_.fill(HUGE_VALF); }

  [[nodiscard]] float worst() const { return errors_[size_ - 1]; }

  void offer(float error, int candidate) {
    if (!(error < worst())) return;
    int place = size_ - 1;
    for (; place > 0 && error < errors_[place - 1]; --place) {
      errors_[place] = errors_[place - 1];
      candidates_[place] = candidates_[place - 1];
    }
    errors_[place] = error;
    candidates_[place] = candidate;
  }

  void write(const ExtendBeams& job, std::int64_t row) const {
    for (int rank = 0; rank < size_; ++rank)
      job.adopt(row, rank, candidates_[rank], errors_[rank] - errors_[0]);
  }

 private:
  int size_;
  std::array<float, max_beam> errors_;
  std::array<int, max_beam> candidates_;
};

HWY_INLINE std::uint64_t bits_of(hn::Mask<decltype(f32)> mask) {
  std::uint64_t bits = 0;
  hn::StoreMaskBits(f32, mask, reinterpret_cast<std::uint8_t*>(&bits));
  return bits;
}

/// `ExtendBeams::score` for `length` codewords from `first`, `count` vectors at a time.
template <int count>
HWY_INLINE void score_codewords(const ExtendBeams& job, std::int64_t row, int rank, int first, int length,
                                float* HWY_RESTRICT out) {
  const std::int64_t* path = job.from.path(row, rank);
  for (const int end = first + length; first < end;
       first += count * float_lanes, out += count * float_lanes) {
    Floats errors[count];
    for (int i = 0; i < count; ++i)
      errors[i] = hn::LoadU(f32, job.terms_of(row, rank) + first + i * float_lanes);
    if (job.table != nullptr) {
      for (int earlier = 0; earlier < job.stage; ++earlier) {
        const float* products = job.table_row(path, earlier) + first;
        for (int i = 0; i < count; ++i)
          errors[i] = hn::Sub(errors[i], hn::LoadU(f32, products + i * float_lanes));
      }
      const Floats before = hn::Set(f32, job.from.error(row, rank));
      for (int i = 0; i < count; ++i) errors[i] = fused(hn::Set(f32, -2.0F), errors[i], before);
    }
    for (int i = 0; i < count; ++i) hn::Store(errors[i], f32, out + i * float_lanes);
  }
}

/// Errors are looked through in steps of this many, each place in a step being a *group*.
constexpr int step_vectors = 4;
constexpr int groups = step_vectors * float_lanes;

/// At least `kept` of the errors are no greater than this: the `kept`-th least of the groups' least. Few more
/// are, so few candidates are offered in vain, each of which costs a mispredicted branch.
HWY_INLINE float ceiling_for(int kept, const float* errors, int count) {
  if (kept > groups) return HUGE_VALF;
  HWY_ALIGN float least[groups];
  Floats lows[step_vectors];
  Floats below[step_vectors];
  for (int i = 0; i < step_vectors; ++i) {
    lows[i] = hn::Set(f32, HUGE_VALF);
    below[i] = hn::Zero(f32);
  }
  for (int first = 0; first < count; first += groups) {
    for (int i = 0; i < step_vectors; ++i)
      lows[i] = hn::Min(lows[i], hn::Load(f32, errors + first + i * float_lanes));
  }
  for (int i = 0; i < step_vectors; ++i) hn::Store(lows[i], f32, least + i * float_lanes);
  for (const float other : least) {
    for (int i = 0; i < step_vectors; ++i)
      below[i] = hn::Add(below[i], hn::IfThenElseZero(hn::Lt(hn::Set(f32, other), lows[i]), hn::Set(f32, 1)));
  }
  Floats ceiling = hn::Set(f32, -HUGE_VALF);
  for (int i = 0; i < step_vectors; ++i)
    ceiling = hn::IfThenElse(hn::Lt(below[i], hn::Set(f32, kept)), hn::Max(ceiling, lows[i]), ceiling);
  return hn::GetLane(hn::MaxOfLanes(f32, ceiling));
}

/// Offers the candidates from `first` on. `errors` has room to be padded to a whole step.
HWY_INLINE void offer_all(Leaders& leaders, int kept, float* errors, int count, int first) {
  std::fill(errors + count, errors + round_up(count, groups), HUGE_VALF);
  const Floats ceiling = hn::Set(f32, std::min(leaders.worst(), ceiling_for(kept, errors, count)));
  for (int start = 0; start < count; start += 64) {
    std::uint64_t passing = 0;
    for (int i = 0; i < 64 && start + i < count; i += float_lanes)
      passing |= bits_of(hn::Le(hn::Load(f32, errors + start + i), ceiling)) << i;
    for (; passing != 0; passing &= passing - 1) {
      const int place = start + std::countr_zero(passing);
      leaders.offer(errors[place], first + place);
    }
  }
}

void run_items(const ExtendBeams& shared, std::int64_t first_row, std::int64_t end_row) {
  constexpr int piece = 2048;  // of the candidates, which stay in the first cache
  HWY_ALIGN float errors[piece];
  const ExtendBeams job = shared;
  const int length = std::min(job.codewords, piece);
  for (std::int64_t row = first_row; row < end_row; ++row) {
    Leaders leaders(job.kept);
    for (int first = 0; first < job.width * job.codewords; first += piece) {
      const int count = std::min(piece, job.width * job.codewords - first);
      for (int place = 0; place < count; place += length) {
        const int rank = (first + place) / job.codewords;
        const int index = (first + place) % job.codewords;
        if (length >= 8 * float_lanes) {
          score_codewords<8>(job, row, rank, index, length, errors + place);
        } else if (length >= float_lanes) {
          score_codewords<1>(job, row, rank, index, length, errors + place);
        } else {
          for (int i = 0; i < length; ++i) {
            float error[1];
            job.score(row, rank, i, 0, error);
            errors[place + i] = error[0];
          }
        }
      }
      offer_all(leaders, job.kept, errors, count, first);
    }
    leaders.write(job, row);
  }
}

/// `Run::best`, from `count` vectors of codewords at a time. Floats hold indices exactly.
template <int count>
HWY_INLINE int least_loss(const Rebalance::Run& run) {
  Floats least = hn::Set(f32, HUGE_VALF);
  Floats where = hn::Zero(f32);
  Floats indices = hn::Iota(f32, 0);
  for (int first = 0; first < run.codewords; first += count * float_lanes) {
    Floats squares[count];
    Floats along[count];
    for (int part = 0; part < count; ++part) {
      squares[part] = hn::Zero(f32);
      along[part] = hn::Set(f32, run.others);
    }
    for (std::int64_t i = 0; i < run.width; ++i) {
      const Floats value = hn::Set(f32, run.values[i]);
      const Floats direction = hn::Mul(value, hn::Set(f32, run.gain));
      const float* column = run.columns + i * run.codewords + first;
      for (int part = 0; part < count; ++part) {
        const Floats error = hn::Sub(value, hn::LoadU(f32, column + part * float_lanes));
        squares[part] = fused(error, error, squares[part]);
        along[part] = fused(error, direction, along[part]);
      }
    }
    for (int part = 0; part < count; ++part) {
      const Floats loss = fused(along[part], along[part], squares[part]);
      where = hn::IfThenElse(hn::Lt(loss, least), indices, where);
      least = hn::Min(least, loss);
      indices = hn::Add(indices, hn::Set(f32, float_lanes));
    }
  }
  where = hn::IfThenElse(hn::Eq(least, hn::MinOfLanes(f32, least)), where, indices);
  return static_cast<int>(hn::GetLane(hn::MinOfLanes(f32, where)));
}

int choose_codeword(const Rebalance::Run& run) {
  if (run.codewords >= 4 * float_lanes) return least_loss<4>(run);
  return run.codewords >= float_lanes ? least_loss<1>(run) : run.best<1>();
}

HWY_FLATTEN void run_items(const Rebalance& job, std::int64_t first, std::int64_t end) {
  for (std::int64_t row = first; row < end; ++row) job.descend(row, choose_codeword);
}
