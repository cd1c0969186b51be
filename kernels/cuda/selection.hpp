// The kernels behind masks, labels, range search and packed bits. As in launch.hpp, each only queues its
// work.
#pragma once

#include "kernels/cuda/launch.hpp"

namespace nearcode::kernels::cuda {

// ---- selection.cu ----

/// Writes the headers of the tiles from `begin` to `end` to `headers`, which may be the rows' own, so that
/// the epilogues see only the rows that pass.
void mask_tiles(Queue queue, const PackedRows& rows, int begin, int end, const std::uint32_t* mask,
                void* headers);

/// `space` has `select_space_bytes` for the rows.
void list_passing(Queue queue, RowList rows, const std::uint32_t* mask, std::int32_t* to, int* count,
                  std::byte* space);
void mark_rows(Queue queue, RowList rows, std::uint32_t* mask, std::int64_t words);
void gather_rows(Queue queue, const Vectors& from, RowList rows, void* to);
void rename_rows(Queue queue, RowList rows, std::int64_t* ids, std::int64_t count);

// ---- Range search ----

/// Entries side by side in no order, whose `slot` is the number of their query in the batch.
struct Finds {
  Entry* entries = nullptr;
  std::int64_t room = 0;
  int* count = nullptr;  ///< 0 at first; above `room` if some were lost
  std::byte* sort_space = nullptr;
};

/// In verify.cu. Of `count` slots from `first`, settles each whose list did not overflow, and adds its rows
/// within the batch's limit.
void verify_range(Queue queue, const Batch& batch, const Slots& slots, int first, int count,
                  const StoredRows& rows, const std::int32_t* order, const Finds& finds);

/// In selection.cu. Adds the matrix's keys within the batch's limit. There must be room for all.
void find_keys(Queue queue, const Batch& batch, const Slots& slots, const KeyMatrix& matrix,
               const Finds& finds);

// ---- bits.cu: what pack.cu does differently under hamming ----

/// Fills the keys and rows of a ranking by the number of set bits, in one length class.
void key_bit_rows(Queue queue, const Vectors& rows, const RowRanking& ranking);
void pack_bit_rows(Queue queue, const Vectors& rows, const PackedRows& packed);

}  // namespace nearcode::kernels::cuda
