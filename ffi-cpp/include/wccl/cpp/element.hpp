// The types that buffers hold.
#pragma once

#include <wccl/common.h>
#include <wccl/cpp/error.hpp>

#include <cstdint>
#include <type_traits>

namespace wccl {

/// The floats of 8 bits. F16 and Bf16 are alike.
template <DataType Type> struct ByteFloat {
  uint8_t bits;
};
using F8E4M3 = ByteFloat<DataType::F8E4M3>;
using F8E5M2 = ByteFloat<DataType::F8E5M2>;
using F8E4M3Fnuz = ByteFloat<DataType::F8E4M3Fnuz>;
using F8E5M2Fnuz = ByteFloat<DataType::F8E5M2Fnuz>;

template <DataType Type> using Holds = std::integral_constant<DataType, Type>;

/// The data type of T. For a type of your own, with the same bits as one of ours:
///   template <> struct wccl::Element<__half> : wccl::Holds<wccl::DataType::F16> {};
template <class T> struct Element;
template <> struct Element<int8_t> : Holds<DataType::I8> {};
template <> struct Element<uint8_t> : Holds<DataType::U8> {};
template <> struct Element<int32_t> : Holds<DataType::I32> {};
template <> struct Element<uint32_t> : Holds<DataType::U32> {};
template <> struct Element<long> : Holds<DataType::I64> {};
template <> struct Element<unsigned long> : Holds<DataType::U64> {};
template <> struct Element<long long> : Holds<DataType::I64> {};
template <> struct Element<unsigned long long> : Holds<DataType::U64> {};
template <> struct Element<float> : Holds<DataType::F32> {};
template <> struct Element<double> : Holds<DataType::F64> {};
template <> struct Element<F16> : Holds<DataType::F16> {};
template <> struct Element<Bf16> : Holds<DataType::Bf16> {};
template <DataType Type> struct Element<ByteFloat<Type>> : Holds<Type> {};

static_assert(sizeof(long) == 8, "wccl needs a 64-bit system");

/// The float of 16 or 8 bits that is nearest to a value.
template <class T> T from_double(double value) {
  return {decltype(T::bits)(bridge::narrow(Element<T>::value, value))};
}

template <class T> double to_double(T value) {
  return bridge::widen(Element<T>::value, value.bits);
}

} // namespace wccl
