// The device side of a handle pool: a table from handles to blocks, and the pool of blocks.
// Pass Pool.Arg() for a doorbell::Handles parameter, and Handle.Index() for a handle.
#pragma once

namespace doorbell {

struct Handles {
  // Blocks that have been given back wait in a ring. Tickets, not a
  // compare-and-swap loop, order the threads, so a crowd takes linear time.
  struct State {
    unsigned long long fresh;        // blocks from here on have never been used
    unsigned long long taken, given;  // tickets for the ring
    int spare;                        // blocks in the ring that nobody has claimed
    unsigned padding;
  };

  static constexpr unsigned NO_BLOCK = ~0u;

  // Both arrays hold a block's number plus one, so that zero means none.
  unsigned *table;  // by handle
  unsigned *ring;
  State *state;
  char *data;
  unsigned blocks, block_bytes;

  __device__ void *address(unsigned block) const { return data + (unsigned long long)block * block_bytes; }

  // take returns the number of a free block, or NO_BLOCK.
  __device__ unsigned take() const {
    while (atomicSub(&state->spare, 1) <= 0) {
      // While this claim stood, it may have hidden a block that was being given back.
      if (atomicAdd(&state->spare, 1) >= 0) continue;
      unsigned long long block = atomicAdd(&state->fresh, 1);
      return block < blocks ? (unsigned)block : NO_BLOCK;
    }
    unsigned *slot = &ring[atomicAdd(&state->taken, 1) % blocks], entry;
    while ((entry = atomicExch(slot, 0)) == 0) {  // its giver has a ticket, and is about to write
    }
    __threadfence();
    return entry - 1;
  }

  // give returns a block to the pool.
  __device__ void give(unsigned block) const {
    __threadfence();
    unsigned *slot = &ring[atomicAdd(&state->given, 1) % blocks];
    while (atomicCAS(slot, 0, block + 1) != 0) {  // the last round's taker is about to empty it
    }
    atomicAdd(&state->spare, 1);
  }

  // find returns a handle's block, or null if it has none.
  __device__ void *find(unsigned handle) const {
    unsigned entry = table[handle];
    return entry ? address(entry - 1) : nullptr;
  }

  // bind returns a handle's block, and first takes one if it has none. It returns
  // null when the pool is empty. One thread at a time may bind a given handle.
  __device__ void *bind(unsigned handle) const {
    if (table[handle] == 0) table[handle] = take() + 1;
    return find(handle);
  }

  // unbind gives a handle's block back, if it has one. Every reclaim kernel ends with it.
  __device__ void unbind(unsigned handle) const {
    if (unsigned entry = table[handle]) {
      table[handle] = 0;
      give(entry - 1);
    }
  }
};

}  // namespace doorbell
