// Asynchronous copies into shared memory, and the barriers that report them. Shared addresses are 32-bit.
#pragma once

#include "common.cuh"

INLINE uint32_t sharedAddress(const void* p) { return __cvta_generic_to_shared(p); }

// Copies 16 bytes past L1, or writes zeros if !present.
INLINE void copy16(uint32_t to, const void* from, bool present = true) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(present ? 16 : 0) : "memory");
}

// Predicated, so that the work of finding the addresses can be scheduled among other work.
INLINE void copy16If(bool wanted, uint32_t to, const void* from, bool present = true) {
  asm volatile("{ .reg .pred go; setp.ne.b32 go, %3, 0; @go cp.async.cg.shared.global [%0], [%1], 16, %2; }" ::"r"(to),
               "l"(from), "r"(present ? 16 : 0), "r"(int(wanted))
               : "memory");
}

INLINE void commitCopies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all but the latest PENDING of this thread's commits.
template <int PENDING>
INLINE void awaitCopies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

#if HOPPER

// An mbarrier. Its phase flips each time that all its arrivals, and all the bytes that they announced, have come.
struct Barrier {
  uint64_t state;

  INLINE void init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(sharedAddress(this)), "r"(arrivals) : "memory");
  }
  // Predicated, because a branch between two wgmmas makes the assembler serialise them all.
  INLINE void arriveIf(bool condition) {
    asm volatile("{ .reg .pred go; setp.ne.b32 go, %1, 0; @go mbarrier.arrive.shared::cta.b64 _, [%0]; }" ::"r"(
                     sharedAddress(this)),
                 "r"(int(condition))
                 : "memory");
  }
  INLINE void arriveExpecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(sharedAddress(this)), "r"(bytes)
                 : "memory");
  }
  // Arrives once this thread's earlier copy16s have.
  INLINE void arriveAfterCopies() {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(sharedAddress(this)) : "memory");
  }
  INLINE void await(int phase) {
    asm volatile(
        "{ .reg .pred done;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra again; }" ::"r"(sharedAddress(this)),
        "r"(phase)
        : "memory");
  }
};

// One lane arrives for its warp, to keep hundreds of arrivals off shared memory.
INLINE bool speaksForWarp() { return threadIdx.x % WARP == 0; }

// Makes this thread's writes to shared memory visible to the copy engine and to wgmma.
INLINE void fenceAsyncReaders() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

INLINE void syncCluster() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

// Stores a value at the same place in another block of the cluster, and tells that block's barrier. Unlike a store and
// a cluster barrier, this waits for none of the thread's earlier accesses.
INLINE void sendToBlock(int rank, float* place, float value, Barrier& done) {
  asm volatile(
      "{ .reg .b32 to, barrier;\n"
      "mapa.shared::cluster.u32 to, %1, %0; mapa.shared::cluster.u32 barrier, %3, %0;\n"
      "st.async.shared::cluster.mbarrier::complete_tx::bytes.f32 [to], %2, [barrier]; }" ::"r"(rank),
      "r"(sharedAddress(place)), "f"(value), "r"(sharedAddress(&done))
      : "memory");
}

// An L2 policy: data that is read once should leave first, and spare what other kernels will read again.
INLINE uint64_t cachePolicy(bool readOnce) {
  uint64_t policy;
  if (readOnce) {
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  } else {
    asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(policy));
  }
  return policy;
}

INLINE void copyBulk(uint32_t to, const void* from, int bytes, Barrier& done, uint64_t policy) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
               " [%0], [%1], %2, [%3], %4;"
               ::"r"(to), "l"(from), "r"(bytes), "r"(sharedAddress(&done)), "l"(policy) : "memory");
}

// A whole warp calls this, and one lane announces and starts the copy. Without a branch the compiler knows that the
// warp stays together.
INLINE void copyBulkForWarp(uint32_t to, const void* from, int bytes, Barrier& done, uint64_t policy) {
  asm volatile("{ .reg .pred one; elect.sync _|one, 0xffffffff;\n"
               "@one mbarrier.arrive.expect_tx.shared::cta.b64 _, [%3], %2;\n"
               "@one cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
               " [%0], [%1], %2, [%3], %4; }"
               ::"r"(to), "l"(from), "r"(bytes), "r"(sharedAddress(&done)), "l"(policy) : "memory");
}

INLINE void prefetchBulk(const void* from, int bytes, uint64_t policy) {
  asm volatile("cp.async.bulk.prefetch.L2.global.L2::cache_hint [%0], %1, %2;" ::"l"(from), "r"(bytes), "l"(policy));
}

// A CUtensorMap: the driver's description of a matrix and of the box that one copy takes from it.
struct alignas(64) TensorMap {
  uint64_t opaque[16];

  INLINE void prefetch() const { asm volatile("prefetch.tensormap [%0];" ::"l"(this)); }
  // Whatever lies outside the matrix arrives as zeros.
  INLINE void copyBox(uint32_t to, int column, int row, Barrier& done) const {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3}], [%4];"
                 ::"r"(to), "l"(this), "r"(column), "r"(row), "r"(sharedAddress(&done)) : "memory");
  }
};

#endif
