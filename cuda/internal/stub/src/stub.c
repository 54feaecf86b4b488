// Every function of doorbell's CUDA libraries jumps to doorbell_call, which passes its raw arguments to the server.
// This file knows nothing of CUDA but the few calls that are too frequent to wait for an answer.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "area.h"
#include "socket.h"

enum {
  // These mean the same in the runtime and the driver, and are errors in every other library.
  ERROR_INVALID_VALUE = 1,
  ERROR_OUT_OF_MEMORY = 2,
  ERROR_INITIALIZATION = 3,
  ERROR_MISSING_CONFIGURATION = 52,

  MOST_REGISTRATIONS = 1 << 22,
  MOST_NESTED_LAUNCHES = 8,
  REMEMBERED_LAUNCHES = 4096,
  // The server gives this call's number to the first call of each thread that it starts.
  CALL_SERVE = 0,
  // The process makes this one as it exits, if the server wants a last look at it.
  CALL_LAST = 1 << 8,
};

// What doorbell_call leaves on the stack.
struct frame {
  uint64_t registers[REGISTER_WORDS];
  uint64_t *frame_pointer;
  uint64_t caller;
  uint64_t stack[CALL_WORDS - REGISTER_WORDS];
};

struct call {
  struct header header;
  uint64_t words[CALL_WORDS];
};

struct dim3 {
  uint32_t x, y, z;
};

struct configuration {
  struct dim3 grid, block;
  uint64_t shared, stream, caller;
};

// A launch that the server has accepted is accepted again, with any valid grid, until the epoch changes.
struct launch_key {
  uint64_t function, stream, shared, registrations;
  struct dim3 block;
  uint32_t call, thread, epoch;
};

struct remembered {
  struct launch_key key;
  const struct parameters *parameters;
};

// The lock guards these, and writing to the ring.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct area *area;
static long server = -1;
static char greeting = GREETING_PROGRAM;
static struct registration *registrations;
static _Atomic uint64_t registration_count;
static uint32_t thread_count;
static char slot_taken[SLOTS];
static struct remembered remembered[REMEMBERED_LAUNCHES];

static pthread_key_t slot_key;

static __thread struct {
  struct slot *slot;
  uint32_t number, spin_penalty, spins_to_skip;
  int knows_device;
  int depth;
  uint64_t launch_caller;
  struct configuration configurations[MOST_NESTED_LAUNCHES];
} thread;

static uint64_t ask(struct call *call);

static void wake(_Atomic uint32_t *word) { system_call(SYS_futex, (long)word, FUTEX_WAKE, INT32_MAX, 0, 0, 0); }

// It sleeps for a while if word still has the given value, and returns 0 once the server has gone.
static int doze(_Atomic uint32_t *word, uint32_t value) {
  struct timespec second = {.tv_sec = 1};
  if (system_call(SYS_futex, (long)word, FUTEX_WAIT, value, (long)&second, 0, 0) != -ETIMEDOUT) return 1;
  struct pollfd hung_up = {.fd = server};
  return system_call(SYS_poll, (long)&hung_up, 1, 0, 0, 0, 0) != 1;
}

// The server can order a thread to run the next four functions.

static long order_system_call(long number, long a, long b, long c, long d, long e, long f) {
  return system_call(number, a, b, c, d, e, f);
}

static long order_print(const char *text, size_t size) { return fwrite(text, 1, size, stdout); }

static void *order_resolve(const char *library, const char *name) {
  void *handle = dlopen(library, RTLD_NOW | RTLD_NODELETE);
  return handle ? dlsym(handle, name) : NULL;
}

static void *serve(void *token) {
  ask(&(struct call){.header = {.words = 1, .call = CALL_SERVE}, .words = {(uint64_t)token}});
  return NULL;
}

static long order_start_thread(void *token) {
  // The program's signals are for its own threads, but a fault must reach its handler.
  sigset_t blocked, before;
  sigfillset(&blocked);
  sigdelset(&blocked, SIGSEGV);
  sigdelset(&blocked, SIGBUS);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  pthread_t started;
  int error = pthread_create(&started, NULL, serve, token);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return error ? error : pthread_detach(started);
}

static long receive_file(long socket) {
  char byte;
  struct iovec part = {&byte, 1};
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
  struct msghdr packet = {.msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  if (patient_call(SYS_recvmsg, socket, (long)&packet, MSG_CMSG_CLOEXEC) != 1) return -1;
  return CMSG_FIRSTHDR(&packet) ? *(int *)CMSG_DATA(CMSG_FIRSTHDR(&packet)) : -1;
}

static int reserve_registrations(void) {
  if (registrations) return 1;
  size_t size = MOST_REGISTRATIONS * sizeof *registrations;
  void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory != MAP_FAILED) registrations = memory;
  return registrations != NULL;
}

static int connect_to_server(void) {
  if (area) return 1;
  if (!reserve_registrations()) return 0;
  server = greet_server(&(struct iovec){&greeting, 1}, 1);
  if (server < 0) return 0;
  long file = receive_file(server);
  struct area *mapped = mmap(NULL, sizeof *area, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (mapped == MAP_FAILED) {
    close_file(file);
    close_file(server);
    return 0;
  }
  area = mapped;
  area->self = area;
  area->registrations = registrations;
  area->system_call = order_system_call;
  area->print = order_print;
  area->resolve = order_resolve;
  area->start_thread = order_start_thread;
  area->getenv = getenv;
  area->file = file;
  return 1;
}

// It gives the calling thread a slot, in which the server's replies arrive.
static int take_slot(void) {
  if (thread.slot) return 1;
  pthread_mutex_lock(&lock);
  char *taken = connect_to_server() ? memchr(slot_taken, 0, SLOTS) : NULL;
  if (taken) {
    *taken = 1;
    thread.slot = &area->slots[taken - slot_taken];
    thread.slot->last_error = 0;
    thread.number = ++thread_count;
    pthread_setspecific(slot_key, taken);
  }
  pthread_mutex_unlock(&lock);
  return taken != NULL;
}

static void free_slot(void *taken) {
  pthread_mutex_lock(&lock);
  *(char *)taken = 0;
  thread.slot = NULL;
  pthread_mutex_unlock(&lock);
}

static void put(uint32_t position, const void *bytes, uint32_t size) {
  uint32_t start = position % RING_BYTES;
  uint32_t first = size < RING_BYTES - start ? size : RING_BYTES - start;
  memcpy(area->ring + start, bytes, first);
  if (first < size) memcpy(area->ring, (const char *)bytes + first, size - first);
}

static int wait_for_room(uint32_t size) {
  for (;;) {
    uint32_t read = area->read;
    if (area->written - read <= RING_BYTES - size) return 1;
    area->wants_room = 1;
    if (!doze(&area->read, read)) return 0;
  }
}

// It puts a call in the ring, followed by a kernel's arguments if it is posted. The caller has the lock.
static int send_call(struct call *call, const struct parameters *parameters, void **arguments) {
  struct header *header = &call->header;
  header->slot = thread.slot - area->slots;
  header->thread = thread.number;
  header->registrations = registration_count;
  header->posted = parameters != NULL;
  header->payload_bytes = parameters ? parameters->bytes : 0;
  uint32_t head_bytes = sizeof *header + header->words * sizeof(uint64_t);
  if (!wait_for_room(head_bytes + header->payload_bytes)) return 0;

  uint32_t position = area->written;
  put(position, call, head_bytes);
  position += head_bytes;
  for (uint32_t i = 0; parameters && i < parameters->count; i++) {
    put(position + parameters->each[i].offset, arguments[i], parameters->each[i].size);
  }
  area->written = position + header->payload_bytes;
  if (area->server_sleeps && atomic_exchange(&area->server_sleeps, 0)) wake(&area->server_sleeps);
  return 1;
}

// Spinning only delays a server that is waiting for this very core, so each failure doubles the waits that skip it.
static void spin_for_reply(struct slot *slot) {
  const uint32_t most_skipped = 255;
  if (thread.spins_to_skip > 0) {
    thread.spins_to_skip--;
    return;
  }
  for (uint32_t spins = area->spins; spins > 0 && slot->reply == REPLY_NONE; spins--) __builtin_ia32_pause();
  thread.spin_penalty = slot->reply == REPLY_NONE ? (2 * thread.spin_penalty + 1) & most_skipped : 0;
  thread.spins_to_skip = thread.spin_penalty / 2;
}

// It returns REPLY_NONE if the server has gone.
static uint32_t await_reply(struct slot *slot) {
  spin_for_reply(slot);
  if (slot->reply == REPLY_NONE) {
    slot->sleeps = 1;
    while (slot->reply == REPLY_NONE && doze(&slot->reply, REPLY_NONE)) continue;
    slot->sleeps = 0;
  }
  return atomic_exchange(&slot->reply, REPLY_NONE);
}

static void obey(struct slot *slot) {
  typedef uint64_t word;
  word (*function)(word, word, word, word, word, word, word) = (void *)slot->function;
  word *a = slot->arguments;
  slot->order_result = function(a[0], a[1], a[2], a[3], a[4], a[5], a[6]);
  slot->orders_done++;
  wake(&slot->orders_done);
}

// It makes a call, and does what the server orders until the answer comes.
static uint64_t ask(struct call *call) {
  if (!take_slot()) return ERROR_INITIALIZATION;
  struct slot *slot = thread.slot;
  slot->remember = NULL;
  pthread_mutex_lock(&lock);
  int sent = send_call(call, NULL, NULL);
  pthread_mutex_unlock(&lock);
  uint32_t reply = sent ? await_reply(slot) : REPLY_NONE;
  for (; reply == REPLY_ORDER; reply = await_reply(slot)) obey(slot);
  return reply == REPLY_ANSWER ? slot->result : ERROR_INITIALIZATION;
}

static struct remembered *place_of(const struct launch_key *key) {
  uint64_t mixed = key->function + 3 * key->stream + 5 * key->shared + 7 * key->thread;
  mixed += 11 * key->block.x + 1021 * key->block.y + 65521 * key->block.z;
  return &remembered[(mixed * 0x9e3779b97f4a7c15 >> 32) % REMEMBERED_LAUNCHES];
}

static int is_valid_grid(struct dim3 grid) {
  return grid.x - 1 < INT32_MAX && grid.y - 1 < UINT16_MAX && grid.z - 1 < UINT16_MAX;
}

// The server must act before the program goes on, if an argument may point into memory that it watches.
static int is_watched(const struct parameters *parameters, void **arguments) {
  uint64_t start = area->watched_start, end = area->watched_end;
  for (uint32_t i = 0; end != 0 && i < parameters->count; i++) {
    for (uint32_t at = 0; at + sizeof(uint64_t) <= parameters->each[i].size; at += sizeof(uint32_t)) {
      uint64_t word;
      memcpy(&word, (const char *)arguments[i] + at, sizeof word);
      if (word >= start && word < end) return 1;
    }
  }
  return 0;
}

// It posts a launch that is known to succeed, and asks about any other.
static uint64_t launch(struct call *call, struct launch_key key, struct dim3 grid, void **arguments) {
  if (!take_slot()) return ERROR_INITIALIZATION;
  key.call = call->header.call;
  key.thread = thread.number;
  key.epoch = area->epoch;
  key.registrations = registration_count;
  struct remembered *place = place_of(&key);

  pthread_mutex_lock(&lock);
  int known = !memcmp(&place->key, &key, sizeof key) && is_valid_grid(grid) && (arguments || !place->parameters->count);
  int posted = known && !is_watched(place->parameters, arguments) && send_call(call, place->parameters, arguments);
  pthread_mutex_unlock(&lock);
  if (posted) return 0;

  uint64_t result = ask(call);
  if (thread.slot->remember) {
    key.epoch = thread.slot->epoch;
    pthread_mutex_lock(&lock);
    *place = (struct remembered){key, thread.slot->remember};
    pthread_mutex_unlock(&lock);
  }
  return result;
}

static struct dim3 dim3_at(const uint64_t *words) { return (struct dim3){words[0], words[0] >> 32, words[1]}; }

// The arguments are those of cudaLaunchKernel.
static uint64_t runtime_launch(struct call *call) {
  const uint64_t *w = call->words;
  call->header.words = 8;
  if (thread.launch_caller) {  // The user's line is that of the <<< >>>, not that of nvcc's wrapper.
    for (int i = 0; i < CALLERS; i++) call->header.callers[i] = i == 0 ? thread.launch_caller : 0;
    thread.launch_caller = 0;
  }
  struct launch_key key = {.function = w[0], .block = dim3_at(w + 3), .shared = w[6], .stream = w[7]};
  return launch(call, key, dim3_at(w + 1), (void **)w[5]);
}

// The arguments are those of cuLaunchKernel.
static uint64_t driver_launch(struct call *call) {
  const uint64_t *w = call->words;
  call->header.words = 11;
  if (w[10]) return ask(call);
  struct launch_key key = {.function = w[0], .block = {w[4], w[5], w[6]}, .shared = (uint32_t)w[7], .stream = w[8]};
  return launch(call, key, (struct dim3){w[1], w[2], w[3]}, (void **)w[9]);
}

// The arguments of one launch may contain another, so configurations form a stack.
static uint64_t push_configuration(const struct frame *frame) {
  const uint64_t *w = frame->registers;
  if (thread.depth == MOST_NESTED_LAUNCHES) return ERROR_OUT_OF_MEMORY;
  thread.configurations[thread.depth++] = (struct configuration){dim3_at(w), dim3_at(w + 2), w[4], w[5], frame->caller};
  return 0;
}

static uint64_t pop_configuration(const struct frame *frame) {
  const uint64_t *w = frame->registers;
  if (thread.depth == 0) {
    if (take_slot()) thread.slot->last_error = ERROR_MISSING_CONFIGURATION;
    return ERROR_MISSING_CONFIGURATION;
  }
  struct configuration *top = &thread.configurations[--thread.depth];
  *(struct dim3 *)w[0] = top->grid;
  *(struct dim3 *)w[1] = top->block;
  *(uint64_t *)w[2] = top->shared;
  *(uint64_t *)w[3] = top->stream;
  thread.launch_caller = top->caller;
  return 0;
}

// A program registers all its kernels as it loads. They go in a list, which the server reads when it needs them.
// The result is the handle that __cudaRegisterFatBinary returns.
static uint64_t register_symbol(uint32_t number, const struct frame *frame) {
  struct registration *entry = NULL;
  pthread_mutex_lock(&lock);
  if (reserve_registrations() && registration_count < MOST_REGISTRATIONS) {
    entry = &registrations[registration_count];
    entry->call = number;
    memcpy(entry->words, frame->registers, sizeof frame->registers);
    entry->words[REGISTER_WORDS] = frame->stack[0];
    registration_count++;
  }
  pthread_mutex_unlock(&lock);
  return (uint64_t)entry;
}

static uint64_t last_error(int clear) {
  if (!take_slot()) return ERROR_INITIALIZATION;
  if (area->sticky_error) return area->sticky_error;
  uint32_t error = thread.slot->last_error;
  if (error && clear) thread.slot->last_error = 0;
  return error;
}

// There is one device, so only the first answer can be news.
static uint64_t get_device(struct call *call) {
  if (thread.knows_device && call->words[0]) {
    *(int *)call->words[0] = 0;
    return 0;
  }
  uint64_t result = ask(call);
  thread.knows_device = result == 0;
  return result;
}

// Unoptimised code calls through the small wrappers of cuda_runtime.h, so the user's line may be further out.
// A frame pointer is followed only if it points just up the stack, since optimised code keeps anything in it.
static void find_callers(uint64_t *callers, const struct frame *frame) {
  const uint64_t largest_wrapper_frame = 256;
  const void *inner = frame;
  const uint64_t *outer = frame->frame_pointer;
  callers[0] = frame->caller;
  for (int i = 1; i < CALLERS && (uint64_t)outer - (uint64_t)inner - 1 < largest_wrapper_frame; i++) {
    callers[i] = outer[1];
    inner = outer;
    outer = (const uint64_t *)outer[0];
  }
}

__attribute__((used)) static uint64_t dispatch(const struct frame *frame, uint32_t number) {
  uint8_t kind = number;
  switch (kind) {
    case KIND_REGISTER: return register_symbol(number, frame);
    case KIND_PUSH_CONFIGURATION: return push_configuration(frame);
    case KIND_POP_CONFIGURATION: return pop_configuration(frame);
    case KIND_GET_LAST_ERROR: return last_error(1);
    case KIND_PEEK_AT_LAST_ERROR: return last_error(0);
  }
  struct call call;
  call.header = (struct header){.words = CALL_WORDS, .call = number};
  find_callers(call.header.callers, frame);
  memcpy(call.words, frame->registers, sizeof frame->registers);
  // This reads past the real arguments, which a sanitizer's memcpy would report.
  __builtin_memcpy_inline(call.words + REGISTER_WORDS, frame->stack, sizeof frame->stack);
  switch (kind) {
    case KIND_GET_DEVICE: return get_device(&call);
    case KIND_RUNTIME_LAUNCH: return runtime_launch(&call);
    case KIND_DRIVER_LAUNCH: return driver_launch(&call);
    default: return ask(&call);
  }
}

// It is entered with the call's number in r11, and makes a struct frame of the arguments.
__asm__(
    ".text\n"
    ".globl doorbell_call\n"
    ".type doorbell_call, @function\n"
    "doorbell_call:\n"
    "  .cfi_startproc\n"
    "  .irp name, rbp, r9, r8, rcx, rdx, rsi, rdi\n"
    "  push %\\name\n"
    "  .cfi_adjust_cfa_offset 8\n"
    "  .endr\n"
    "  mov %rsp, %rdi\n"
    "  mov %r11d, %esi\n"
    "  call dispatch\n"
    "  add $56, %rsp\n"
    "  .cfi_adjust_cfa_offset -56\n"
    "  ret\n"
    "  .cfi_endproc\n"
    ".size doorbell_call, . - doorbell_call\n");

static void before_fork(void) { pthread_mutex_lock(&lock); }

static void after_fork_in_parent(void) { pthread_mutex_unlock(&lock); }

// The child keeps the registrations, and makes a connection of its own if it ever calls.
static void after_fork_in_child(void) {
  if (area) {
    if (area->initialised) greeting = GREETING_FORKED_AFTER_INIT;
    close_file(area->file);
    close_file(server);
    munmap(area, sizeof *area);
    area = NULL;
    memset(slot_taken, 0, sizeof slot_taken);
    pthread_setspecific(slot_key, NULL);
    thread.slot = NULL;
    thread.knows_device = 0;
  }
  pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void start(void) {
  pthread_key_create(&slot_key, free_slot);
  pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

__attribute__((destructor)) static void finish(void) {
  if (!area) return;
  area->exiting = 1;
  if (area->wants_last_call) ask(&(struct call){.header = {.call = CALL_LAST}});
}
