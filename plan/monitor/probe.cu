#include "doorbell_load.cuh"

// Short enough that a sleep of twice as long, which the hardware allows, is no gap.
constexpr unsigned NAP_NS = 4000;

// A Watch is what a node's launch leaves for the next.
struct Watch {
  unsigned long long deadline, last;
};

// A card gives others their turn only between blocks, so a probe is a chain of launches of at most stint_ns each.
// Each block is a node that idles until the chain has lasted chain_ns, or until the host says stop.
// The count of turns ends it even if the timer stands still.
extern "C" __global__ void probe(doorbell::LoadTable table, unsigned slot, Watch *watches, unsigned is_first,
                                 unsigned long long stint_ns, unsigned long long chain_ns,
                                 const volatile unsigned *stop) {
  if (threadIdx.x != 0) return;
  Watch watch = {};
  doorbell::LoadObserver observer(table, slot, blockIdx.x);
  if (!is_first) {
    watch = watches[blockIdx.x];
    if (watch.last >= watch.deadline) return;
    observer.resume(watch.last);
  }
  unsigned long long start = watch.last = observer.idle();
  if (is_first) watch.deadline = start + chain_ns;
  unsigned long long end = min(start + stint_ns, watch.deadline);
  for (unsigned long long turns = stint_ns / 100 + 1; turns > 0 && watch.last < end && !*stop; turns--) {
    __nanosleep(NAP_NS);
    watch.last = observer.idle();
  }
  watches[blockIdx.x] = watch;
}
