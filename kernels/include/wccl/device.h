// Reduce, cumsum, matrix products, printf and trace for your own HIP or CUDA kernel, right at every
// wave width.
//
// It needs C++17, and neither the vendor's headers nor any -D. Blocks are one-dimensional.
#pragma once

#include "device/block.h"
#include "device/fragment.h"
#include "device/log.h"
#include "device/tile.h"
#include "device/warp.h"
