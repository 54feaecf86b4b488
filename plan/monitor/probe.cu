#include "doorbell_load.cuh"

// Short enough that a sleep of twice as long, which the hardware allows, is no gap.
constexpr unsigned NAP_NS = 4000;

// Each block is a node that idles for the given time, or until the host says
// stop. The count of turns ends it even if the timer stands still.
extern "C" __global__ void probe(doorbell::LoadTable table, unsigned slot, unsigned long long ns,
                                 const volatile unsigned *stop) {
  doorbell::LoadObserver observer(table, slot, blockIdx.x);
  unsigned long long start = observer.idle();
  for (unsigned long long turns = ns / 100 + 1; turns > 0 && !*stop; turns--) {
    __nanosleep(NAP_NS);
    if (observer.idle() - start >= ns) break;
  }
}
