// wccl for C++17 and later. Link with the CMake target wccl::cpp.
#pragma once

#include <wccl/cpp/communicator.hpp>
#include <wccl/cpp/device_log.hpp>
#include <wccl/cpp/log.hpp>
#include <wccl/cpp/primitives.hpp>
