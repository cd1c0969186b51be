// Where a codec's indices lie in a code, and its codebooks in a row.
#pragma once

#include <cstdint>

#include "kernels/portable.hpp"

namespace nearcode::kernels::codecs {

/// Index j takes the bits from j * bits on, counting from the lowest bit of the first byte.
struct CodeLayout {
  int indices;
  int bits;

  [[nodiscard]] NEARCODE_SHARED int bytes() const { return divide_up(indices * bits, 8); }
  [[nodiscard]] NEARCODE_SHARED int codewords() const { return 1 << bits; }

  /// `stride` is that of the code's bytes.
  [[nodiscard]] NEARCODE_SHARED int read(const std::uint8_t* code, std::int64_t stride, int index) const {
    const int first = index * bits;
    const int last_byte = (first + bits - 1) >> 3;
    const int first_byte = first >> 3;
    // An index spans up to three bytes. Where it spans fewer, the last is read again and masked off.
    const int window = code[first_byte * stride] | code[((first_byte + last_byte + 1) >> 1) * stride] << 8 |
                       code[last_byte * stride] << 16;
    return window >> (first & 7) & (codewords() - 1);
  }
};

/// A row cut into `books` runs of columns, the longer ones first. With more books than columns, the last are
/// empty.
struct Split {
  int books;
  int narrow;      ///< the width of the shorter runs
  int wide_books;  ///< how many are one column wider

  Split(std::int64_t dimension, int books)
      : books(books),
        narrow(static_cast<int>(dimension / books)),
        wide_books(static_cast<int>(dimension % books)) {}

  [[nodiscard]] NEARCODE_SHARED int dimension() const { return books * narrow + wide_books; }
  [[nodiscard]] NEARCODE_SHARED int filled_books() const { return narrow == 0 ? wide_books : books; }
  [[nodiscard]] NEARCODE_SHARED int width(int book) const { return narrow + (book < wide_books ? 1 : 0); }
  [[nodiscard]] NEARCODE_SHARED int first(int book) const {
    return book * narrow + (book < wide_books ? book : wide_books);
  }
};

}  // namespace nearcode::kernels::codecs
