// Tensor-core instructions, with fp32 sums and, but for wgmmaFp8, fp16 operands.
//
// mma and wgmma share their register layouts. For lane 4g + t of a warp:
//   A, 16 x 16: a[0] = (row g, k 2t and 2t+1), a[1] = (row g+8, the same k), a[2] and a[3] the same at k + 8
//   B, 16 x 8:  b0 = (k 2t and 2t+1, column g), b1 the same at k + 8
//   C, 16 x 8:  c[0], c[1] = (row g, columns 2t and 2t+1), c[2], c[3] = (row g+8, the same columns)
#pragma once

#include "common.cuh"

INLINE void mma(float* c, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// Lanes 8i to 8i+7 each give the address of a 16-byte row of matrix i. Lane 4g + t gets word t of row g of each.
INLINE uint4 loadMatrices(uint32_t rowAddress) {
  uint4 m;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
               : "r"(rowAddress)
               : "memory");
  return m;
}

// The same with each matrix transposed: lane 4g + t gets element g of rows 2t and 2t+1.
INLINE uint4 loadTransposed(uint32_t rowAddress) {
  uint4 m;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
               : "r"(rowAddress)
               : "memory");
  return m;
}

#if HOPPER

// Descriptors of a B operand in shared memory with k contiguous. Addresses and strides count 16 bytes, so adding
// n / 16 to a descriptor moves it n bytes.

// Rows of 128 bytes under the copy engine's 128-byte swizzle; eight of them take 1,024 bytes.
INLINE uint64_t swizzledOperand(uint32_t address) { return 1ull << 62 | 64ull << 32 | 1 << 16 | address >> 4; }

// Unswizzled: 128-byte matrices of 8 columns x 8 k, the second half of k 128 bytes on, the next columns 256 bytes on.
INLINE uint64_t plainOperand(uint32_t address) { return 16ull << 32 | 8 << 16 | address >> 4; }

INLINE void wgmmaBegin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void wgmmaCommit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits for all but the latest PENDING commits.
template <int PENDING>
INLINE void wgmmaAwait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// The compiler does not know that wgmma is asynchronous. This keeps uses of its registers on their side of a fence.
template <int N>
INLINE void pinRegisters(float (&c)[N]) {
#pragma unroll
  for (float& value : c) asm volatile("" : "+f"(value)::"memory");
}

template <int N>
INLINE void pinRegisters(uint32_t (&a)[N]) {
#pragma unroll
  for (uint32_t& value : a) asm volatile("" : "+r"(value)::"memory");
}

// C[64, N] = A[64, 16] x B[16, N] + (accumulate ? C : 0) over a warpgroup. Each warp has 16 rows of A, and of C as
// N / 8 mma results in a row. The instruction lists its registers, so each N needs its own text.
template <int N>
INLINE void wgmma(float (&c)[N / 2], const uint32_t (&a)[4], uint64_t b, int accumulate = 1);

// The same in e4m3, over 32 of k: a register of A has k 4t to 4t+3, and a[2] and a[3] are at k + 16. Terms are cut off 13
// bits below the largest.
template <int N>
INLINE void wgmmaFp8(float (&c)[N / 2], const uint32_t (&a)[4], uint64_t b, int accumulate);

// The same with fp16 sums, of which a register holds c[0] and c[1], or c[2] and c[3].
template <int N>
INLINE void wgmmaFp8(uint32_t (&c)[N / 4], const uint32_t (&a)[4], uint64_t b, int accumulate);

#define WGMMA_FOUR(as, i) as(c[i]), as(c[i + 1]), as(c[i + 2]), as(c[i + 3])
#define WGMMA_TEXT_8 "%0,%1,%2,%3"
#define WGMMA_TEXT_16 WGMMA_TEXT_8 ",%4,%5,%6,%7"
#define WGMMA_TEXT_24 WGMMA_TEXT_16 ",%8,%9,%10,%11"
#define WGMMA_TEXT_32 WGMMA_TEXT_24 ",%12,%13,%14,%15"
#define WGMMA_TEXT_40 WGMMA_TEXT_32 ",%16,%17,%18,%19"
#define WGMMA_TEXT_48 WGMMA_TEXT_40 ",%20,%21,%22,%23"
#define WGMMA_TEXT_56 WGMMA_TEXT_48 ",%24,%25,%26,%27"
#define WGMMA_TEXT_64 WGMMA_TEXT_56 ",%28,%29,%30,%31"
#define WGMMA_TEXT_72 WGMMA_TEXT_64 ",%32,%33,%34,%35"
#define WGMMA_TEXT_80 WGMMA_TEXT_72 ",%36,%37,%38,%39"
#define WGMMA_TEXT_88 WGMMA_TEXT_80 ",%40,%41,%42,%43"
#define WGMMA_TEXT_96 WGMMA_TEXT_88 ",%44,%45,%46,%47"
#define WGMMA_TEXT_104 WGMMA_TEXT_96 ",%48,%49,%50,%51"
#define WGMMA_TEXT_112 WGMMA_TEXT_104 ",%52,%53,%54,%55"
#define WGMMA_TEXT_120 WGMMA_TEXT_112 ",%56,%57,%58,%59"
#define WGMMA_TEXT_128 WGMMA_TEXT_120 ",%60,%61,%62,%63"
#define WGMMA_TEXT_144 WGMMA_TEXT_128 ",%64,%65,%66,%67,%68,%69,%70,%71"
#define WGMMA_TEXT_160 WGMMA_TEXT_144 ",%72,%73,%74,%75,%76,%77,%78,%79"
#define WGMMA_TEXT_176 WGMMA_TEXT_160 ",%80,%81,%82,%83,%84,%85,%86,%87"
#define WGMMA_TEXT_192 WGMMA_TEXT_176 ",%88,%89,%90,%91,%92,%93,%94,%95"
#define WGMMA_SUMS_8(as) WGMMA_FOUR(as, 0)
#define WGMMA_SUMS_16(as) WGMMA_SUMS_8(as), WGMMA_FOUR(as, 4)
#define WGMMA_SUMS_24(as) WGMMA_SUMS_16(as), WGMMA_FOUR(as, 8)
#define WGMMA_SUMS_32(as) WGMMA_SUMS_24(as), WGMMA_FOUR(as, 12)
#define WGMMA_SUMS_40(as) WGMMA_SUMS_32(as), WGMMA_FOUR(as, 16)
#define WGMMA_SUMS_48(as) WGMMA_SUMS_40(as), WGMMA_FOUR(as, 20)
#define WGMMA_SUMS_56(as) WGMMA_SUMS_48(as), WGMMA_FOUR(as, 24)
#define WGMMA_SUMS_64(as) WGMMA_SUMS_56(as), WGMMA_FOUR(as, 28)
#define WGMMA_SUMS_72(as) WGMMA_SUMS_64(as), WGMMA_FOUR(as, 32)
#define WGMMA_SUMS_80(as) WGMMA_SUMS_72(as), WGMMA_FOUR(as, 36)
#define WGMMA_SUMS_88(as) WGMMA_SUMS_80(as), WGMMA_FOUR(as, 40)
#define WGMMA_SUMS_96(as) WGMMA_SUMS_88(as), WGMMA_FOUR(as, 44)
#define WGMMA_SUMS_104(as) WGMMA_SUMS_96(as), WGMMA_FOUR(as, 48)
#define WGMMA_SUMS_112(as) WGMMA_SUMS_104(as), WGMMA_FOUR(as, 52)
#define WGMMA_SUMS_120(as) WGMMA_SUMS_112(as), WGMMA_FOUR(as, 56)
#define WGMMA_SUMS_128(as) WGMMA_SUMS_120(as), WGMMA_FOUR(as, 60)
#define WGMMA_SUMS_144(as) WGMMA_SUMS_128(as), WGMMA_FOUR(as, 64), WGMMA_FOUR(as, 68)
#define WGMMA_SUMS_160(as) WGMMA_SUMS_144(as), WGMMA_FOUR(as, 72), WGMMA_FOUR(as, 76)
#define WGMMA_SUMS_176(as) WGMMA_SUMS_160(as), WGMMA_FOUR(as, 80), WGMMA_FOUR(as, 84)
#define WGMMA_SUMS_192(as) WGMMA_SUMS_176(as), WGMMA_FOUR(as, 88), WGMMA_FOUR(as, 92)

#define WGMMA_AS(NAME, N, KIND, OPTIONS, SUM, AS, FLOAT_N, A_AND_B, ACCUMULATE)                      \
  template <>                                                                                        \
  INLINE void NAME<N>(SUM (&c)[FLOAT_N / 2], const uint32_t (&a)[4], uint64_t b, int accumulate) {   \
    asm volatile("{ .reg .pred add; setp.ne.b32 add, " ACCUMULATE ", 0;\n"                           \
                 "wgmma.mma_async.sync.aligned.m64n" #N KIND " {" WGMMA_TEXT_##FLOAT_N "}, " A_AND_B \
                 ", add, 1, 1" OPTIONS "; }"                                                         \
                 : WGMMA_SUMS_##FLOAT_N(AS)                                                          \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(accumulate));             \
  }
#define WGMMA_HALF(N, ...) WGMMA_AS(wgmma, N, "k16.f32.f16.f16", ", 0", float, "+f", N, __VA_ARGS__)
#define WGMMA(N, TWICE_N, ...)                                                  \
  WGMMA_HALF(N, __VA_ARGS__)                                                    \
  WGMMA_AS(wgmmaFp8, N, "k32.f32.e4m3.e4m3", "", float, "+f", N, __VA_ARGS__)   \
  WGMMA_AS(wgmmaFp8, TWICE_N, "k32.f16.e4m3.e4m3", "", uint32_t, "+r", N, __VA_ARGS__)

WGMMA(8, 16, "{%4,%5,%6,%7}, %8", "%9")
WGMMA(16, 32, "{%8,%9,%10,%11}, %12", "%13")
WGMMA(24, 48, "{%12,%13,%14,%15}, %16", "%17")
WGMMA(32, 64, "{%16,%17,%18,%19}, %20", "%21")
WGMMA(40, 80, "{%20,%21,%22,%23}, %24", "%25")
WGMMA(48, 96, "{%24,%25,%26,%27}, %28", "%29")
WGMMA(56, 112, "{%28,%29,%30,%31}, %32", "%33")
WGMMA(64, 128, "{%32,%33,%34,%35}, %36", "%37")
WGMMA(72, 144, "{%36,%37,%38,%39}, %40", "%41")
WGMMA(80, 160, "{%40,%41,%42,%43}, %44", "%45")
WGMMA(88, 176, "{%44,%45,%46,%47}, %48", "%49")
WGMMA(96, 192, "{%48,%49,%50,%51}, %52", "%53")
WGMMA(104, 208, "{%52,%53,%54,%55}, %56", "%57")
WGMMA(112, 224, "{%56,%57,%58,%59}, %60", "%61")
WGMMA(120, 240, "{%60,%61,%62,%63}, %64", "%65")
WGMMA(128, 256, "{%64,%65,%66,%67}, %68", "%69")
WGMMA_HALF(144, "{%72,%73,%74,%75}, %76", "%77")
WGMMA_HALF(160, "{%80,%81,%82,%83}, %84", "%85")
WGMMA_HALF(176, "{%88,%89,%90,%91}, %92", "%93")
WGMMA_HALF(192, "{%96,%97,%98,%99}, %100", "%101")

#endif
