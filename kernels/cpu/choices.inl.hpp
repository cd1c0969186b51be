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

/// `ExtendBeams::score` for `count` vectors of codewords at a time.
template <int count>
HWY_INLINE void offer_codewords(const ExtendBeams& job, std::int64_t row, int rank, Leaders& leaders) {
  const std::int64_t* path = job.from.path(row, rank);
  for (int first = 0; first < job.codewords; first += count * float_lanes) {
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
    float stored[count * float_lanes];
    std::uint64_t better = 0;
    const Floats worst = hn::Set(f32, leaders.worst());
    for (int i = 0; i < count; ++i) {
      hn::StoreU(errors[i], f32, stored + i * float_lanes);
      better |= bits_of(hn::Lt(errors[i], worst)) << i * float_lanes;
    }
    for (; better != 0; better &= better - 1) {
      const int place = std::countr_zero(better);
      leaders.offer(stored[place], rank * job.codewords + first + place);
    }
  }
}

void run_items(const ExtendBeams& shared, std::int64_t first, std::int64_t end) {
  const ExtendBeams job = shared;
  for (std::int64_t row = first; row < end; ++row) {
    Leaders leaders(job.kept);
    for (int rank = 0; rank < job.width; ++rank) {
      if (job.codewords >= 4 * float_lanes) {
        offer_codewords<4>(job, row, rank, leaders);
      } else if (job.codewords >= float_lanes) {
        offer_codewords<1>(job, row, rank, leaders);
      } else {
        for (int index = 0; index < job.codewords; ++index) {
          float error[1];
          job.score(row, rank, index, 0, error);
          leaders.offer(error[0], rank * job.codewords + index);
        }
      }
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
