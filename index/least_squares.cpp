#include "nearcode/least_squares.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "engine/copy.hpp"
#include "engine/dense/backend.hpp"
#include "engine/plan.hpp"
#include "engine/refusals.hpp"
#include "index/checks.hpp"

namespace nearcode {
namespace {

/// Longer batches are no quicker.
constexpr std::size_t most_scratch = 256U << 20U;

/// About a quarter of a second on a GPU, between which cancellation is polled.
constexpr double most_batch_operations = 2e11;

/// One for each multiprocessor, roughly. Fewer are sooner done on the CPU.
constexpr std::int64_t models_that_fill_a_gpu = 128;

void check_models(const VectorSets& x, const VectorSets& y, double cutoff) {
  if (x.count != y.count || x.first.rows != y.first.rows) {
    throw InvalidInput(fmt::format("x has {} models of {} samples but y has {} of {}", x.count, x.first.rows,
                                   y.count, y.first.rows));
  }
  if (std::min(x.first.rows, x.first.dimension) > max_model_rank) {
    throw InvalidInput(
        fmt::format("a model has {} samples and {} features; expected at most {} of one or the other",
                    x.first.rows, x.first.dimension, max_model_rank));
  }
  if (std::isnan(cutoff) || cutoff < 0 || cutoff >= 1)
    throw InvalidInput(fmt::format("the cutoff is {}; expected at least 0 and less than 1", cutoff));
}

double model_operations(const VectorSets& x, const VectorSets& y) {
  return static_cast<double>(x.first.rows + 1) *
         static_cast<double>(std::min(x.first.rows, x.first.dimension) + 1) *
         static_cast<double>(x.first.dimension + y.first.dimension);
}

engine::Effort effort_of(const VectorSets& x, const VectorSets& y) {
  if (x.count < models_that_fill_a_gpu) return {};
  const auto models = static_cast<double>(x.count);
  const double values =
      2 * models * static_cast<double>(x.first.rows * (x.first.dimension + y.first.dimension));
  return {.products = 30 * models * model_operations(x, y), .values = values, .kept = values};
}

/// Fits the models in batches, as large as the scratch allows.
class Batches {
 public:
  Batches(const engine::Site& site, const VectorSets& x, const VectorSets& y, const Fits& fits)
      : site_(site),
        x_(x),
        y_(y),
        fits_(fits),
        plan_((on_gpu() ? engine::cuda::plan_fits : engine::cpu::plan_fits)(
            site, x.first.rows, static_cast<int>(x.first.dimension), static_cast<int>(y.first.dimension))) {}

  std::int64_t run(double cutoff) const {
    const auto bytes_for = [this](std::int64_t models) {
      engine::Carver carver;
      carve(carver, models);
      return carver.used();
    };
    const auto timely = static_cast<std::int64_t>(most_batch_operations / model_operations(x_, y_));
    const std::int64_t most = std::min(x_.count, std::max(timely, crews(2 * models_that_fill_a_gpu)));
    const engine::Block block =
        engine::borrow_scratch(site_, bytes_for(1), std::min(bytes_for(most), most_scratch), "least_squares");
    const engine::Site::Guard guard(site_);
    // Where the workspaces take most of the scratch, a batch has as many models as there can be crews.
    const std::int64_t step = engine::most_that_fit(most, block.size(), bytes_for);
    engine::Carver carver(block.data());
    const Scratch scratch = carve(carver, step);

    std::vector<std::int64_t> ranks(step);
    std::int64_t deficient = 0;
    for (std::int64_t first = 0; first < x_.count; first += step) {
      site_.context().throw_if_cancelled();
      ranks.resize(std::min(step, x_.count - first));
      fit_batch(scratch, first, cutoff, ranks);
      if (const auto bad = std::ranges::find(ranks, kernels::refused_rank); bad != ranks.end())
        refuse(first + (bad - ranks.begin()));
      deficient += std::ssize(ranks) - std::ranges::count(ranks, x_.first.dimension);
    }
    return deficient;
  }

 private:
  /// Arrays that are in the site's memory already take no room here.
  struct Scratch {
    std::byte* x;
    std::byte* y;
    double* coefficients;
    std::int64_t* ranks;
    std::byte* workspaces;
  };

  [[nodiscard]] bool on_gpu() const { return site_.device().is_cuda(); }
  [[nodiscard]] std::int64_t model_coefficients() const { return x_.first.dimension * y_.first.dimension; }
  [[nodiscard]] std::int64_t crews(std::int64_t models) const { return std::min(models, plan_.most_crews); }

  Scratch carve(engine::Carver& carver, std::int64_t models) const {
    const auto take_copy = [&](const Vectors& set) {
      return carver.take<std::byte>(
          site_.holds(set.device) ? 0 : models * static_cast<std::int64_t>(engine::dense_bytes(set)));
    };
    return {take_copy(x_.first), take_copy(y_.first),
            carver.take<double>(site_.holds(fits_.device) ? 0 : models * model_coefficients()),
            carver.take<std::int64_t>(models),
            carver.take<std::byte>(crews(models) * static_cast<std::int64_t>(plan_.crew_bytes))};
  }

  void fit_batch(const Scratch& scratch, std::int64_t first, double cutoff,
                 std::vector<std::int64_t>& ranks) const {
    const std::int64_t count = std::ssize(ranks);
    const auto fetch = [&](const VectorSets& all, std::byte* to) {
      const VectorSets some = engine::some_sets(all, first, count);
      return site_.holds(all.first.device) ? some : engine::bring_sets(site_, some, to);
    };
    double* coefficients = fits_.coefficients + first * model_coefficients();
    const kernels::Models models{fetch(x_, scratch.x), fetch(y_, scratch.y), cutoff,
                                 site_.holds(fits_.device) ? coefficients : scratch.coefficients,
                                 scratch.ranks};
    (on_gpu() ? engine::cuda::fit : engine::cpu::fit)(site_, models, plan_, crews(count), scratch.workspaces);
    if (!site_.holds(fits_.device))
      site_.copy(scratch.coefficients, site_.device(), coefficients, fits_.device,
                 count * model_coefficients());
    if (fits_.ranks != nullptr)
      site_.copy(scratch.ranks, site_.device(), fits_.ranks + first, fits_.device, count);
    site_.copy(scratch.ranks, site_.device(), ranks.data(), Device::cpu(), count);
  }

  [[noreturn]] void refuse(std::int64_t model) const {
    const auto in_x = engine::find_bad_row(site_.context(), x_[model], FLT_MAX);
    const auto bad = in_x ? in_x : engine::find_bad_row(site_.context(), y_[model], FLT_MAX);
    throw InvalidInput(fmt::format("row {} of {} in model {} {}", bad.value_or(engine::RowOfSet{}).row,
                                   in_x ? "x" : "y", model, engine::RefusedValue::not_acceptable));
  }

  const engine::Site& site_;
  const VectorSets& x_;
  const VectorSets& y_;
  const Fits& fits_;
  const engine::FitPlan plan_;
};

}  // namespace

std::int64_t least_squares(const Context& context, const VectorSets& x, const VectorSets& y, const Fits& fits,
                           const LeastSquaresOptions& options) {
  return checks::reporting_memory("least_squares", [&] {
    const checks::Operand of_x = checks::operand("rows of x", x);
    const checks::Operand of_y = checks::operand("rows of y", y);
    const double cutoff =
        options.cutoff.value_or(DBL_EPSILON * static_cast<double>(std::max(x.first.rows, x.first.dimension)));
    check_models(x, y, cutoff);
    const Device device = checks::place_call(
        context,
        {of_x,
         of_y,
         {"coefficients", fits.coefficients, sizeof(double), fits.device, x.count == 0},
         {"ranks", fits.ranks, sizeof(std::int64_t), fits.device, x.count == 0 || fits.ranks == nullptr}},
        effort_of(x, y));
    const engine::Site site(context, device);
    return x.count == 0 ? 0 : Batches(site, x, y, fits).run(cutoff);
  });
}

}  // namespace nearcode
