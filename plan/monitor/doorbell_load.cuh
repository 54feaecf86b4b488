// Lets a persistent kernel report how much of the GPU it gets.
//
// Give the kernel a doorbell::LoadTable parameter, and pass Monitor.Arg() for it.
// In each node (a warp, or the first warp of a block) make one LoadObserver. Call
// idle() on every turn of the idle loop, and busy() before doing work.
#pragma once

namespace doorbell {

// Time between two turns that is longer than this was spent off the GPU.
constexpr unsigned long long LOAD_GAP_NS = 20000;

struct LoadRecord {
  unsigned long long observed_ns, lost_ns;
  unsigned gaps;
  unsigned longest_gap_ns, window;  // the longest gap in that window
  unsigned queue_us;                // 0 for a resident node
};
static_assert(sizeof(LoadRecord) == 0x20, "the host reads this layout");

struct LoadTable {
  const volatile unsigned *window;  // the host's current one
  volatile LoadRecord *records;
  unsigned nodes_per_slot;
};

__device__ inline unsigned long long global_time() {
  unsigned long long ns;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
  return ns;
}

class LoadObserver {
 public:
  // It carries on from what earlier launches left in the record.
  __device__ LoadObserver(const LoadTable &table, unsigned slot, unsigned node)
      : window_(table.window), record_(table.records + table.nodes_per_slot * slot + node) {
    unsigned lane;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    writer_ = lane == 0;
    if (writer_) observed_ = record_->observed_ns;
  }

  // idle counts the time since the last turn, and returns the time now.
  __device__ unsigned long long idle() {
    unsigned long long now = global_time();
    if (writer_ && watching_) count(now - last_);
    last_ = now;
    watching_ = true;
    return now;
  }

  // busy leaves the time until the next turn unobserved: work is not a gap.
  __device__ void busy() { watching_ = false; }

  // resume has the next turn count from last, which idle returned in the launch just before this one.
  __device__ void resume(unsigned long long last) {
    last_ = last;
    watching_ = true;
  }

 private:
  __device__ void count(unsigned long long elapsed) {
    record_->observed_ns = observed_ += elapsed;
    if (elapsed <= LOAD_GAP_NS) return;
    record_->lost_ns = record_->lost_ns + elapsed;
    record_->gaps = record_->gaps + 1;
    unsigned window = *window_, gap = elapsed > ~0u ? ~0u : (unsigned)elapsed;
    if (record_->window != window || gap > record_->longest_gap_ns) {
      record_->longest_gap_ns = gap;
      __threadfence_system();  // or the host could take an old gap for this window's
      record_->window = window;
    }
  }

  const volatile unsigned *window_;
  volatile LoadRecord *record_;
  unsigned long long observed_ = 0, last_ = 0;
  bool writer_, watching_ = false;
};

}  // namespace doorbell
