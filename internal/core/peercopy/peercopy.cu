// sm_120 has no instruction that copies global memory to another block's shared memory, so ptxas calls a helper of the
// driver's instead. These stand for those helpers, with the arguments that ptxas passes. The calling thread loads
// 16 bytes at a time, and sends them with st.async, which counts them at the mbarrier as a bulk copy would.

typedef unsigned u32;
typedef unsigned long long u64;

enum { CHUNK = 16, RANK_SHIFT = 24 };

// send delivers a chunk to the same place in each of some ranks.
static __device__ __forceinline__ void send(u32 addr, u32 barrier, u32 ranks, uint4 v) {
  for (; ranks != 0; ranks &= ranks - 1) {
    u32 window = (__ffs(ranks) - 1) << RANK_SHIFT, offsets = (1 << RANK_SHIFT) - 1;
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%2, %3, %4, %5}, [%1];"
                 :: "r"(window | addr & offsets), "r"(window | barrier & offsets), "r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w)
                 : "memory");
  }
}

static __device__ __forceinline__ u32 own_rank(u64 addr) { return 1 << ((u32)addr >> RANK_SHIFT); }

static __device__ __forceinline__ void copy_bytes(u32 to, const uint4 *from, u32 size, u32 ranks, u32 barrier) {
#pragma unroll 1
  for (u32 done = 0; done < size; done += CHUNK) send(to + done, barrier, ranks, __ldcg(from++));
}

// A Map reads the fields of a tensor map, which package tensormap lays out.
struct Map {
  const u32 *words;
  __device__ u32 bits(u32 first, u32 count) const { return words[first / 32] >> first % 32 & ~0u >> (32 - count); }
  __device__ u64 base() const { return *(const u64 *)words; }
  __device__ u32 rank() const { return bits(68, 3) + 1; }
  __device__ u32 swizzle() const { return CHUNK << bits(77, 2); }
  __device__ bool interleaved() const { return bits(75, 2) != 0; }
  __device__ u32 unit() const { return interleaved() ? CHUNK * bits(75, 2) : 1 << (0x13221332210 >> 4 * bits(71, 4) & 3); }
  __device__ u32 fill() const { return bits(79, 1) ? 0x7ff77ff7 : 0; }
  __device__ u64 stride(u32 i) const { return ((u64)bits(0x1c * 8 + 4 * (i - 1), 4) << 32 | words[2 + i]) * CHUNK; }
  __device__ long long dim(u32 i) const { return words[8 + i] + 1ll; }
  __device__ u32 step(u32 i) const { return bits(0x34 * 8 + 3 * i, 3) + 1; }
  // An interleaved copy takes one place along the last dimension but one.
  __device__ u32 box(u32 i) const { return interleaved() && i == rank() - 2 ? 1 : bits((0x37 + i) * 8, 8) + 1; }
  __device__ u32 pixels() const { return bits(0x3c * 8, 10) + 1; }
  __device__ int corner(u32 byte, u32 i) const {
    u32 width = 16 / (rank() - 2);
    return (int)(bits(byte * 8 + width * (i - 1), width) << (32 - width)) >> (32 - width);
  }
  __device__ u32 convert(u32 x) const {
    if (!bits(80, 1)) return x;
    return (x & 0x7fffffff) > 0x7f800000 ? 0x7fffe000 : (x + 0xfff + (x >> 13 & 1)) & ~0x1fff;
  }
};

// load gives a chunk of which only the first bytes lie inside the tensor.
static __device__ __forceinline__ uint4 load(Map m, u64 addr, long long inside) {
  uint4 v;
  if (inside >= CHUNK) {
    v = __ldcg((const uint4 *)addr);
  } else {
    v = make_uint4(m.fill(), m.fill(), m.fill(), m.fill());
#pragma unroll 1
    for (int i = (int)max(inside, 0ll) - 1; i >= 0; i--) {
      v = make_uint4(v.x << 8 | __ldcg((const unsigned char *)addr + i), __funnelshift_l(v.x, v.y, 8),
                     __funnelshift_l(v.y, v.z, 8), __funnelshift_l(v.z, v.w, 8));
    }
  }
  auto word = [&](u32 x, int offset) { return offset < inside ? m.convert(x) : x; };  // The fill is not converted.
  return make_uint4(word(v.x, 0), word(v.y, 4), word(v.z, 8), word(v.w, 12));
}

// advance moves at to the next row of a box, and reports whether there is one.
static __device__ __forceinline__ bool advance(Map m, int *at, const int *origin, u32 first) {
#pragma unroll 1
  for (u32 i = first; i < m.rank(); i++) {
    at[i] += m.step(i);
    if (at[i] - origin[i] < (int)m.box(i)) return true;
    at[i] = origin[i];
  }
  return false;
}

static __device__ __forceinline__ void next_pixel(Map m, int *at) {
  u32 i = 1;
#pragma unroll 1
  for (; i < m.rank() - 1; i++) {
    at[i] += m.step(i);
    if (at[i] < m.dim(i) + m.corner(0x3a, i)) return;
    at[i] = m.corner(0x38, i);
  }
  at[i] += m.step(i);
}

template <bool im2col>
static __device__ __forceinline__ void copy_box(u32 to, Map m, const int *origin, u64 offsets, u32 ranks, u32 barrier) {
  int at[5] = {origin[0], origin[1], origin[2], origin[3], origin[4]};
  bool skips = m.interleaved() && m.step(0) > 1;
  u32 row_bytes = (skips ? 1 : m.box(0)) * m.unit();
  for (u32 rows = 1;; rows++) {
    u64 row = m.base();
    bool inside = true;
#pragma unroll 1
    for (u32 i = 1; i < m.rank(); i++) {
      long long coordinate = at[i];
      if (im2col && i < m.rank() - 1) coordinate += offsets >> 16 * (i - 1) & 0xffff;
      inside = inside && coordinate >= 0 && coordinate < m.dim(i);
      row += coordinate * m.stride(i);
    }
#pragma unroll 1
    for (u32 done = 0; done < row_bytes; done += CHUNK) {
      long long start = (long long)at[0] * m.unit() + done;
      u32 addr = to + done;
      addr ^= addr >> 3 & (m.swizzle() - CHUNK);
      send(addr, barrier, ranks, load(m, row + start, inside && start >= 0 ? m.dim(0) * m.unit() - start : 0));
    }
    to += m.interleaved() ? row_bytes : max(row_bytes, m.swizzle());
    if (im2col ? rows == m.pixels() : !advance(m, at, origin, skips ? 0 : 1)) return;
    if (im2col) next_pixel(m, at);
  }
}

#define HELPER extern "C" __device__ void

HELPER doorbell_bulk_unicast(u64 to, const uint4 *from, u32 size, u32, u64 barrier) {
  copy_bytes(to, from, size, own_rank(to), barrier);
}

HELPER doorbell_bulk_multicast(u64 to, const uint4 *from, u32 size, u32 ranks, u64 barrier) {
  copy_bytes(to, from, size, ranks, barrier);
}

#define BOX u64 to, const u32 *map, int x, int y, int z, int v, int w, u32 ranks, u64 barrier
#define COPY(im2col, offsets, ranks) int origin[] = {x, y, z, v, w}; copy_box<im2col>(to, {map}, origin, offsets, ranks, barrier)

HELPER doorbell_tile_unicast(BOX) { COPY(false, 0, own_rank(to)); }
HELPER doorbell_tile_multicast(BOX) { COPY(false, 0, ranks); }
HELPER doorbell_im2col_unicast(BOX, u64 offsets) { COPY(true, offsets, own_rank(to)); }
HELPER doorbell_im2col_multicast(BOX, u64 offsets) { COPY(true, offsets, ranks); }
