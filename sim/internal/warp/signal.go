package warp

import "github.com/doorbell/doorbell/sim/internal/vec"

// SignalKind says what a [Signal] is.
type SignalKind uint8

// The signals.
const (
	// Fence orders the lanes' accesses for the threads of its scope (MEMBAR).
	Fence SignalKind = iota
	// Invalidate makes later loads see what was released before (CCTL.IVALL).
	Invalidate
	// CommitAsync closes a group of asynchronous copies (LDGDEPBAR).
	CommitAsync
	// WaitAsync completes all but the latest Groups of them (DEPBAR.LE SB0).
	WaitAsync
	// Converge says that the lanes work together, as in a shuffle or a vote.
	Converge
	// SyncWarp orders the accesses of lanes that are together (a WARPSYNC that need not wait,
	// or the NOP that is left of one).
	SyncWarp
	// ProxyFence orders accesses of shared memory before later bulk copies (FENCE.VIEW.ASYNC.S).
	ProxyFence
	// CommitProducts closes a group of wgmma, and WaitProducts completes all but the latest Groups of them.
	CommitProducts
	WaitProducts
	// SetRegisters says that setmaxnreg has taken effect.
	SetRegisters
	// GlobalProxyFence orders accesses of global memory before later bulk copies (FENCE.VIEW.ASYNC.G).
	GlobalProxyFence
	// ClusterArrive and ClusterWait are the halves of the cluster's barrier. Parity is that of its open phase.
	ClusterArrive
	ClusterWait
	// Trigger is griddepcontrol.launch_dependents, and AwaitPrimary is a griddepcontrol.wait that has passed.
	Trigger
	AwaitPrimary
)

// A Signal is an instruction that orders memory accesses and moves no data.
type Signal struct {
	Kind   SignalKind
	Scope  Scope
	Groups int
	Parity bool
}

// Signal passes a signal to the backend, if that wants it.
func (b *Builder) Signal(s Signal) { b.SignalWhere(b.Guard, s) }

// SignalWhere is Signal for some lanes.
func (b *Builder) SignalWhere(when vec.M, s Signal) {
	switch f := b.backend.Signal(s); {
	case f == nil:
	case s.Kind == Converge || s.Kind == SyncWarp:
		if s.Kind == Converge {
			when = b.unlessTerse(when)
		}
		b.callPlain(when, f)
		b.lastMeeting = b.Len()
	default:
		b.Call(when, f, 0)
	}
}
