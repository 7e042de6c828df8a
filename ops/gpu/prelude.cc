// The words that a template may use beyond plain C and the functions of <math.h>, which are
// overloaded for float and double:
//
//   i8 .. i64, u8 .. u64, Index      integers; `long` has no fixed meaning, and no array has bools
//   DEVICE, UNROLL                   before a helper function, and before a loop
//   GLOBAL, LOCAL                    the address space of a pointer to an array, or to SHARED
//   SHARED float tile[32][33];       only at the top level of the body
//   THREAD, BLOCK, BLOCKS, THREADS   the grid has one dimension
//   BARRIER()                        for shared and global memory; the whole block must reach it
//   FOR_EACH(i, count)               shares out the items among all threads
//   GET(x, i), PUT(x, i, value)      a narrow float is read as a float; PUT converts as the CPU
//                                    does, and may evaluate `value` twice
//   VECTOR(x), LOAD(x, i), STORE(x, i, v)
//                                    with the constant LANES, that many elements from i, which must
//                                    be aligned to their size or to 16 bytes
//   DECODE(x, v.lane[l]), ENCODE(x, value)   the conversions of GET and PUT
//   PLUS, MINUS, TIMES, NEGATED      in the type T, which wraps round if it is an integer
//   QUOTIENT(i, divisor)             of an Index that is not negative
//   LOCATE(at, layout, i)            declares Index at[4], the offsets of element i
//   REDUCE(Type, value, combine, width)   see below
//   keen_swap_if32, keen_swap_if64   atomic compare and swap, which return the old bits
//   keen_float_bits, keen_bits_float, keen_double_bits, keen_bits_double
//   RAISE(value)                     see Kernel::alarm()
//   KEEN_INFINITY, KEEN_NAN          floats
//   HAS_FLOAT64, HAS_ATOMIC64        0 where there is no `double`, or no keen_swap_if64
//
// Each driver defines the first few of them: see docs/backends.md. OpenCL reserves `half`, `local`,
// `global`, `constant`, `private` and `kernel`, and has no overloading, references, templates or
// `auto`.

#include <keen/ops/gpu/prelude.h>

#include <fmt/format.h>

namespace keen::detail::gpu {
namespace {

constexpr char kBefore[] = R"(
typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned int u32;
)";

constexpr char kAfter[] = R"(
#ifndef UNROLL
#define UNROLL _Pragma("unroll")
#endif
#ifndef TANH
#define TANH tanh
#endif
#ifndef GLOBAL
#define GLOBAL
#define LOCAL
#endif
#ifndef ARRAY
#define ARRAY(type, name) GLOBAL type* name
#define OPEN_ARRAY(type, name)
#endif
#ifndef WARP
#define WARP 1
#define keen_exchange(value, distance) (value)
#endif
#define ALIGNED(bytes) __attribute__((aligned(bytes)))

#if WIDE
typedef i64 Index;
#define QUOTIENT(i, divisor) ((i) / (divisor).size)
#else
typedef i32 Index;
#define QUOTIENT(i, divisor) ((Index)((keen_high32((u32)(i), (divisor).magic) + (u32)(i)) >> (divisor).shift))
#endif

#define KEEN_INFINITY keen_bits_float(0x7F800000u)
#define KEEN_NAN keen_bits_float(0x7FC00000u)
#define KEEN_INT64_MAX ((i64)(~(u64)0 >> 1))
#define KEEN_INT64_MIN (-KEEN_INT64_MAX - 1)

#define FOR_EACH(i, count) for (Index i = BLOCK * THREADS + THREAD; i < (count); i += BLOCKS * THREADS)

#define PLUS(a, b) ((T)((T_wrapping)(a) + (T_wrapping)(b)))
#define MINUS(a, b) ((T)((T_wrapping)(a) - (T_wrapping)(b)))
#define TIMES(a, b) ((T)((T_wrapping)(a) * (T_wrapping)(b)))
#define NEGATED(a) ((T)(-(T_wrapping)(a)))

#define DECODE(x, stored) x##_decode(stored)
#define ENCODE(x, value) x##_encode(value)
#define GET(x, i) x##_decode(x[i])
#define PUT(x, i, value) (x[i] = x##_encode(value))
#define VECTOR(x) x##_vector
#define LOAD(x, i) (*(GLOBAL const x##_vector*)(x + (i)))
#define STORE(x, i, vector) (*(GLOBAL x##_vector*)(x + (i)) = (vector))

typedef struct { i64 size; u32 magic, shift; } Divisor;
typedef struct { Divisor length; i64 strides[4]; } Dimension;
typedef struct { i64 rank; Dimension dimensions[4]; } Layout4;
typedef struct { i64 rank; Dimension dimensions[8]; } Layout8;
typedef struct { i64 rank; Dimension dimensions[16]; } Layout16;

#define LOCATE(at, layout, i)                                                               \
  Index at[4] = {0, 0, 0, 0};                                                               \
  {                                                                                         \
    Index keen_rest = (i);                                                                  \
    UNROLL for (int keen_d = 0; keen_d < layout##_capacity; ++keen_d) {                     \
      const int keen_is_last = keen_d + 1 == (int)layout.rank;                              \
      const Index keen_next =                                                               \
          keen_is_last ? 0 : QUOTIENT(keen_rest, layout.dimensions[keen_d].length);         \
      keen_rest -= keen_next * (Index)layout.dimensions[keen_d].length.size;                \
      UNROLL for (int keen_a = 0; keen_a < 4; ++keen_a)                                     \
        at[keen_a] += keen_rest * (Index)layout.dimensions[keen_d].strides[keen_a];         \
      if (keen_is_last) break;                                                              \
      keen_rest = keen_next;                                                                \
    }                                                                                       \
  }

// Leaves in the variable `value` the combination of its values in each run of `width` threads, in
// their order, with the same bits in all of them. `width` is a constant power of two, `combine(a, b)`
// is associative, and the Type's size is a multiple of 4 up to 24. Every thread of the block must
// reach it. Where the warps are many, as they are if each is one thread, one in 16 first combines
// its neighbours.
#define REDUCE(Type, value, combine, width)                                                 \
  {                                                                                         \
    UNROLL for (int keen_d = 1; keen_d < (width) && keen_d < WARP; keen_d *= 2) {           \
      const Type keen_other = keen_exchange(value, keen_d);                                 \
      const Type keen_low = (THREAD & keen_d) != 0 ? keen_other : value;                    \
      const Type keen_high = (THREAD & keen_d) != 0 ? value : keen_other;                   \
      value = combine(keen_low, keen_high);                                                 \
    }                                                                                       \
    if ((width) > WARP) {                                                                   \
      LOCAL Type* keen_parts = (LOCAL Type*)keen_scratch;                                   \
      if (THREAD % WARP == 0) keen_parts[THREAD / WARP] = value;                            \
      BARRIER();                                                                            \
      if ((width) > 32 * WARP) {                                                            \
        if (THREAD % (16 * WARP) == 0) {                                                    \
          KEEN_FOLD(Type, value, combine, THREAD / WARP, 16, 1)                             \
          keen_parts[THREAD / WARP] = value;                                                \
        }                                                                                   \
        BARRIER();                                                                          \
      }                                                                                     \
      KEEN_FOLD(Type, value, combine, THREAD / (width) * ((width) / WARP), (width) / WARP,  \
                ((width) > 32 * WARP ? 16 : 1))                                             \
      BARRIER();                                                                            \
    }                                                                                       \
  }
#define KEEN_FOLD(Type, value, combine, first, count, step)                                 \
  value = keen_parts[first];                                                                \
  for (int keen_p = step; keen_p < (count); keen_p += step) {                               \
    const Type keen_other = keen_parts[(first) + keen_p];                                   \
    value = combine(value, keen_other);                                                     \
  }

// Threads that raise at once write the same, but for `value`, of which any will do.
typedef struct { i64 complaint, op, value, first, second; } Alarm;
#define RAISE(what)                                \
  do {                                             \
    if (keen_alarm->complaint == 0) {              \
      keen_alarm->op = keen_cause.op;              \
      keen_alarm->value = (i64)(what);             \
      keen_alarm->first = keen_cause.first;        \
      keen_alarm->second = keen_cause.second;      \
      PUBLISH();                                   \
      keen_alarm->complaint = keen_cause.complaint; \
    }                                              \
  } while (0)

DEVICE float keen_from_bfloat16(u16 bits) { return keen_bits_float((u32)bits << 16); }
DEVICE u16 keen_to_bfloat16(float value) {
  const u32 bits = keen_float_bits(value);
  return (u16)(value != value ? bits >> 16 | 0x7FFFu : (bits + 0x7FFFu + (bits >> 16 & 1)) >> 16);
}

// As in core/minifloat.h. `top` is the code of infinity, or of the largest number if there is none.
DEVICE u8 keen_to_float8(float value, int mantissa, u32 top) {
  const u32 bits = keen_float_bits(value), size = bits & 0x7FFFFFFFu, dropped = 23 - mantissa;
  const u32 rebias = (128u - (64u >> mantissa)) << 23, base = rebias + ((dropped + 1) << 23);
  u32 code = (size - rebias + (1u << (dropped - 1)) - 1 + (size >> dropped & 1)) >> dropped;
  if (code > top) code = top;
  if (size < rebias + (1u << 23)) code = keen_float_bits(keen_bits_float(size) + keen_bits_float(base)) - base;
  return (u8)((size > 0x7F800000u ? 0x7Fu : code) | bits >> 31 << 7);
}
DEVICE u8 keen_to_float8_e4m3fn(float value) { return keen_to_float8(value, 3, 0x7Eu); }
DEVICE u8 keen_to_float8_e5m2(float value) { return keen_to_float8(value, 2, 0x7Cu); }
DEVICE float keen_from_float8_e5m2(u8 bits) { return keen_from_float16((u16)(bits << 8)); }
DEVICE float keen_from_float8_e4m3fn(u8 bits) {
  if ((bits & 0x7F) == 0x7F) return KEEN_NAN;
  return keen_from_float16((u16)((bits & 0x80) << 8 | (bits & 0x7F) << 7)) * 256.0f;
}

// As convert_value() in core/scalar.h. Half of 1 is not 0 in a real type.
#define KEEN_IS_REAL(value) ((1 ? 1 : (value)) / 2 != 0)
#define KEEN_TO_INT64(value) \
  (!KEEN_IS_REAL(value) || ((value) >= -9223372036854775808.0f && (value) < 9223372036854775808.0f) ? (i64)(value) : KEEN_INT64_MIN)
#define KEEN_TO_UINT64(value) \
  (KEEN_IS_REAL(value) && (value) >= 9223372036854775808.0f && (value) < 18446744073709551616.0f ? (u64)(value) : (u64)KEEN_TO_INT64(value))
)";

}  // namespace

std::string prelude(const hardware::Properties& card) {
  return fmt::format("#define HAS_FLOAT64 {:d}\n#define HAS_ATOMIC64 {:d}{}{}{}", card.has_float64,
                     card.has_atomic64, kBefore, card.prelude, kAfter);
}

const char* const kNoSpills = R"(
#ifdef ROOMY_KERNEL
#undef KERNEL
#define KERNEL ROOMY_KERNEL
#endif
)";

const char* const kPhilox = R"(
typedef struct { u32 word[4]; } Words;
DEVICE Words keen_philox(u64 seed, u64 counter) {
  u32 a = (u32)counter, b = (u32)(counter >> 32), c = 0, d = 0;
  UNROLL for (u32 turn = 0; turn < 10; ++turn) {
    const u32 left = 0xD2511F53u * a, left_high = keen_high32(0xD2511F53u, a);
    a = keen_high32(0xCD9E8D57u, c) ^ b ^ ((u32)seed + turn * 0x9E3779B9u);
    b = 0xCD9E8D57u * c;
    c = left_high ^ d ^ ((u32)(seed >> 32) + turn * 0xBB67AE85u);
    d = left;
  }
  const Words words = {{a, b, c, d}};
  return words;
}
)";

}  // namespace keen::detail::gpu
