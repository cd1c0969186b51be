// The whole public API.
#pragma once

#include "nearcode/assign.hpp"
#include "nearcode/codec.hpp"
#include "nearcode/context.hpp"
#include "nearcode/error.hpp"
#include "nearcode/index.hpp"
#include "nearcode/kmeans.hpp"
#include "nearcode/least_squares.hpp"
#include "nearcode/pairwise.hpp"
#include "nearcode/ranks.hpp"
#include "nearcode/streaming.hpp"
#include "nearcode/types.hpp"
#include "nearcode/views.hpp"
