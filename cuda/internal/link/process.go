package link

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
)

// mostPayloadBytes is more than any kernel's parameters.
const mostPayloadBytes = 64 << 10

// ErrEnded is the error of anything that needs a process which has ended.
var ErrEnded = errors.New("the process has ended")

// A Process is one that has called the server.
type Process struct {
	ID int
	// ForkedAfterInit says that it is a copy of a process that had initialised CUDA.
	ForkedAfterInit bool

	socket *os.File
	file   *os.File
	memory []byte
	area   *area
	read   uint32
	ended  atomic.Bool
	gone   chan struct{}

	forCalls, forOrders spinner

	mu            sync.Mutex
	constants     map[string]Address
	constantBytes int
	sharedEnd     int64
}

// A Call is what a thread asks of the server.
type Call struct {
	Number uint32
	Words  [CallWords]uint64
	// Payload has the kernel's arguments if the call is a posted launch.
	Payload []byte
	Posted  bool
	Callers Callers
	// Registrations is how many the process had made before the call.
	Registrations uint64
	Thread        Thread
}

func newProcess(socket *os.File, id int) (*Process, error) {
	p := &Process{ID: id, socket: socket, gone: make(chan struct{}), constants: map[string]Address{}}
	p.sharedEnd = int64(unsafe.Sizeof(area{}))
	var err error
	p.file, err = newSharedFile()
	if err != nil {
		return nil, err
	}
	p.memory, err = mapFile(p.file, 0, int(p.sharedEnd))
	if err != nil {
		return nil, errors.Join(err, p.file.Close())
	}
	p.area = (*area)(unsafe.Pointer(unsafe.SliceData(p.memory)))
	if spinningCanHelp {
		p.area.spins.Store(stubSpins)
	}
	go p.watch()
	if err := sendFile(socket, p.file); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// watch waits for the socket to close, as it does when the process exits, is killed or calls exec.
func (p *Process) watch() {
	_, _ = io.Copy(io.Discard, p.socket) // An error means the end too.
	p.ended.Store(true)
	p.area.serverSleeps.Store(0)
	wake(&p.area.serverSleeps)
	close(p.gone)
}

// Gone is closed once the process has ended. Calls that it posted may still be in the ring.
func (p *Process) Gone() <-chan struct{} { return p.gone }

// ExitedInOrder reports whether the process ran its exit handlers, as one that was killed has not.
func (p *Process) ExitedInOrder() bool { return p.area.exiting.Load() != 0 }

// Disconnect makes the process's calls fail, as if it had ended.
func (p *Process) Disconnect() {
	_ = p.socket.Close() // It fails only the second time.
	<-p.gone
}

// Close frees what the link holds. Nothing may use it any more.
func (p *Process) Close() error {
	p.Disconnect()
	return errors.Join(unmap(p.memory), p.file.Close())
}

// Next waits for a call. It returns [ErrEnded] after the last one. Only one goroutine may be in it.
func (p *Process) Next(c *Call) error {
	if !p.awaitCall() {
		return ErrEnded
	}
	var h header
	p.take(BytesOf(&h))
	if h.words > CallWords || h.payloadBytes > mostPayloadBytes || h.slot >= slots {
		return fmt.Errorf("process %d has overwritten the memory that it shares with doorbell", p.ID)
	}
	*c = Call{
		Number: h.call, Posted: h.posted != 0, Callers: h.callers, Registrations: h.registrations,
		Thread: Thread{Slot: h.slot, Number: h.thread, process: p},
	}
	p.take(SliceBytes(c.Words[:h.words]))
	if h.payloadBytes > 0 {
		c.Payload = make([]byte, h.payloadBytes)
		p.take(c.Payload)
	}
	p.area.read.Store(p.read)
	// A writer that waits for room is woken when there is plenty, so that it does not sleep again at once.
	if p.area.wantsRoom.Load() != 0 && p.area.written.Load()-p.read < ringBytes/2 {
		p.area.wantsRoom.Store(0)
		wake(&p.area.read)
	}
	return nil
}

func (p *Process) take(to []byte) {
	first := copy(to, p.area.ring[p.read%ringBytes:])
	copy(to[first:], p.area.ring[:])
	p.read += uint32(len(to))
}

func (p *Process) hasCall() bool { return p.area.written.Load() != p.read }

func (p *Process) awaitCall() bool {
	if p.forCalls.until(p.hasCall) {
		return true
	}
	for {
		p.area.serverSleeps.Store(1)
		ended := p.ended.Load()
		if p.hasCall() {
			p.area.serverSleeps.Store(0)
			return true
		}
		if ended {
			return false
		}
		doze(&p.area.serverSleeps, 1, time.Second)
	}
}

// ForgetLaunches makes the stub ask again about each launch that it has been told to remember.
func (p *Process) ForgetLaunches() { p.area.epoch.Add(1) }

// Watch makes the stub ask about each launch with an argument that may point into some memory, from now on.
// The stub has room for one span, so it also asks about whatever lies between two such calls' memory.
// Only one goroutine may be in it.
func (p *Process) Watch(s Span) {
	a := p.area
	if a.watchedEnd.Load() == 0 || uint64(s.At) < a.watchedStart.Load() {
		a.watchedStart.Store(uint64(s.At))
	}
	a.watchedEnd.Store(max(a.watchedEnd.Load(), uint64(s.At)+s.Size))
}

// MarkInitialised lets a child that the process forks know that it cannot use CUDA.
func (p *Process) MarkInitialised() { p.area.initialised.Store(1) }

// WantLastCall has the process make the call numbered 256 as it exits.
func (p *Process) WantLastCall() { p.area.wantsLastCall.Store(1) }

// SetStickyError has every thread's last error read as code, until that is set to 0 again.
func (p *Process) SetStickyError(code uint32) {
	p.area.stickyError.Store(code)
	p.ForgetLaunches()
}

// RegistrationAddress is what the stub returned for its nth registration.
func (p *Process) RegistrationAddress(n uint64) Address {
	return p.area.registrations + Address(n*uint64(unsafe.Sizeof(Registration{})))
}

// Registrations reads a part of the process's list.
func (p *Process) Registrations(from, to uint64) ([]Registration, error) {
	const most = 1 << 22
	if to > most {
		return nil, ErrBadAddress
	}
	list := make([]Registration, to-from)
	return list, p.Read(SliceBytes(list), p.RegistrationAddress(from))
}

// Constant returns the address of a copy of data, followed by a NUL, that lasts as long as the process.
func (p *Process) Constant(data string) (Address, error) {
	const align = 16
	p.mu.Lock()
	defer p.mu.Unlock()
	if at, known := p.constants[data]; known {
		return at, nil
	}
	if len(data) >= constantBytes-p.constantBytes {
		return 0, errors.New("there is no room for more constant text")
	}
	copy(p.area.constants[p.constantBytes:], data)
	at := p.addressOf(&p.area.constants[p.constantBytes])
	p.constantBytes += (len(data) + align) / align * align
	p.constants[data] = at
	return at, nil
}

// addressOf is where the process sees a byte of the area.
func (p *Process) addressOf(b *byte) Address {
	return p.area.self + Address(uintptr(unsafe.Pointer(b))-uintptr(unsafe.Pointer(p.area)))
}
