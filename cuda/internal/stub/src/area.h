// The memory that a program shares with the server. Package link has the same layout, and describes its use.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum {
  REGISTER_WORDS = 6,
  CALL_WORDS = 26,
  ORDER_WORDS = 7,
  CALLERS = 3,
  SLOTS = 4096,
  SCRATCH_BYTES = 3968,
  CONSTANT_BYTES = 16 << 20,
  RING_BYTES = 16 << 20,
};

enum { REPLY_NONE, REPLY_ANSWER, REPLY_ORDER };

// The low byte of a call's number says how the stub handles it.
enum {
  KIND_ASK,
  KIND_REGISTER,
  KIND_PUSH_CONFIGURATION,
  KIND_POP_CONFIGURATION,
  KIND_GET_LAST_ERROR,
  KIND_PEEK_AT_LAST_ERROR,
  KIND_GET_DEVICE,
  KIND_RUNTIME_LAUNCH,
  KIND_DRIVER_LAUNCH,
};

struct slot {
  _Atomic uint32_t reply, sleeps, orders_done, last_error;
  uint64_t result;
  uint64_t function, arguments[ORDER_WORDS], order_result;
  const struct parameters *remember;
  uint32_t epoch;
  uint32_t padding[5];
  char scratch[SCRATCH_BYTES];
};
_Static_assert(sizeof(struct slot) == 4096, "a slot is one page");

// Where a kernel's parameters lie in the bytes that follow a posted launch.
struct parameters {
  uint32_t count, bytes;
  struct {
    uint32_t offset, size;
  } each[];
};

struct header {
  uint32_t words, payload_bytes;
  uint32_t call, posted;
  uint32_t slot, thread;
  uint64_t registrations;
  uint64_t callers[CALLERS];
};

struct registration {
  uint64_t call, words[7];
};

struct area {
  _Alignas(64) _Atomic uint32_t written;
  _Alignas(64) _Atomic uint32_t read;
  _Alignas(64) _Atomic uint32_t server_sleeps;
  _Atomic uint32_t wants_room, epoch, initialised, sticky_error, spins, exiting, wants_last_call;
  _Atomic uint64_t watched_start, watched_end;
  _Alignas(64) struct area *self;
  struct registration *registrations;
  void *system_call, *print, *resolve, *start_thread, *getenv;
  int64_t file;
  _Alignas(4096) struct slot slots[SLOTS];
  char constants[CONSTANT_BYTES];
  char ring[RING_BYTES];
};
