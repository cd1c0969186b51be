// The text that ends each command's help.
#pragma once

namespace nearcode::cli {

inline constexpr const char* main_footer = R"(Examples:
  nearcode demo
  nearcode search base.npy queries.npy -k 10
  nearcode search --help

Exit codes: 0 done, 1 a file could not be read or written, 2 bad arguments or data,
3 the GPU cannot be used, 4 too little memory.)";

inline constexpr const char* search_footer =
    R"(Vector files, which may end in .gz, or be - for standard input:
  .npy  .fvecs .ivecs .bvecs  .fbin .f16bin .hbin .u8bin .i8bin .ibin .bin
  .csv .tsv .txt .vec  .idx -ubyte  .hdf5 .h5, as FILE.hdf5:NAME for one dataset

Without an output file it prints the tab-separated columns query, rank, id and distance,
counting from 0, and any labels. When k is more than the rows, the rest have id -1.
BASE may be an index from nearcode build. Files of ids and labels are .npy, or text with
an integer on each line.

Examples:
  nearcode search base.npy queries.csv -k 5 --metric cosine
  grep '^king ' glove.txt | nearcode search glove.txt - --metric cosine
  nearcode search base.fvecs --self -k 32 --ids graph.npy
  nearcode search base.index queries.npy --allow in_stock.txt
  nearcode search photos.npy --self --metric cosine --min-similarity 0.98
  nearcode search sift_base.fvecs sift_query.fvecs -k 100 --truth sift.hdf5
  nearcode search codes.npy huge.fbin -k 1 --device cuda --ids ids.npy --distances distances.npy)";

inline constexpr const char* build_footer =
    R"(The index keeps the rows, the metric, and any ids and labels. Use it as the BASE of
nearcode search, or load it in Python or C++. With --lists or --codec it is approximate, and
unless it is tuned, its settings reach a recall of 0.95 on its own rows.

Examples:
  nearcode build glove.txt --metric cosine -o glove.index
  nearcode build sentences.npy --metric cosine --row-texts sentences.txt -o sentences.index
  nearcode build base.npy --row-ids ids.npy --row-labels shops.txt -o base.index
  nearcode build base.npy --lists 4096 --codec pq32 --tune sample.npy -o base.index)";

inline constexpr const char* convert_footer =
    R"(The names give the formats, which nearcode search --help lists. A value that would change
is refused, and so is a format that would lose the labels.

Examples:
  nearcode convert vectors.csv vectors.npy
  nearcode convert sift.hdf5:train first.u8bin --rows 0:100000
  nearcode convert glove.txt glove.npy --drop-labels --to float16 --round)";

inline constexpr const char* pairwise_footer =
    R"(The matrix has a row for each row of A and a column for each row of B. Without an output
file it is printed with tabs between the columns.

Examples:
  nearcode pairwise points.csv --metric euclidean
  nearcode pairwise a.npy b.npy --metric inner_product --memory 128M -o product.npy)";

inline constexpr const char* info_footer = R"(Examples:
  nearcode info
  nearcode info vectors.csv
  nearcode info --rows 1000000 --dimension 128 --queries 10000 -k 10)";

inline constexpr const char* eval_footer =
    R"(FILES is one ann-benchmarks or VIBE file, or the base, the queries and the truth.
The truth is checked first, and refused if it is wrong. A row is a hit when it is no
farther than the truth's k-th; the column +0.001 adds ann-benchmarks' allowance.

Examples:
  nearcode eval glove-100-angular.hdf5
  nearcode eval sift_base.fvecs sift_query.fvecs sift_groundtruth.ivecs -k 100 --json
  nearcode eval sift-128-euclidean.hdf5 --results theirs.ibin --seconds 0.8)";

inline constexpr const char* fetch_footer = R"(It needs curl. The folder appears once all of the set is there.

Examples:
  nearcode fetch
  nearcode fetch sift1m && nearcode eval sift1m/*
  nearcode fetch bigann-10m /data/bigann)";

inline constexpr const char* train_footer =
    R"(Codecs: pqM, opqM and rqM have M codebooks of 256 codewords, and so M bytes a row, or of 2^B
codewords as in pq32x4. sq8 and sq4 keep 8 or 4 bits of each value.

Examples:
  nearcode train base.npy --codes 4096 -o centroids.npy
  nearcode train base.npy --codec pq32 -o pq32.codec
  nearcode train embeddings.npy --codec opq64 --metric inner_product -o opq64.codec)";

inline constexpr const char* coding_footer =
    R"(Codes are a matrix of bytes, in any vector format, with a row for each row of the input.

Examples:
  nearcode encode pq32.codec base.npy -o codes.npy
  nearcode decode pq32.codec codes.npy -o restored.npy
  nearcode decode rq8.codec codes.u8bin --stages 2 -o coarse.fbin)";

}  // namespace nearcode::cli
