package warp

import (
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/hw/tensormap"
	"github.com/doorbell/doorbell/sim/internal/box"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// RankOf is the block that an address in a cluster's shared memory belongs to. Each block has a window of its own.
func RankOf(addr uint32) int { return int(addr / WindowBytes) }

// InRank is the same place as addr, in the shared memory of the block of another rank.
func InRank(addr uint32, rank int) uint32 { return uint32(rank)*WindowBytes + addr%WindowBytes }

// OwnOffset turns an address in the block's own shared memory, which has its rank on top, into an offset.
func (b *Builder) OwnOffset(addr vec.V) vec.V {
	if !b.Clustered {
		return addr
	}
	return b.Sub(addr, b.ownWindow())
}

// ownWindow is where the block's shared memory starts in that of its cluster.
func (b *Builder) ownWindow() vec.V { return b.Mul(b.MachineWord(RankWord), b.Const(WindowBytes)) }

// InCluster holds where a generic address lies in the shared memory of any block of the cluster.
// That takes all the 4 GiB that share a high word.
func (b *Builder) InCluster(hi vec.V) vec.M {
	return b.Compare(vec.Eq, hi, b.MachineWord(SharedBaseHiWord))
}

// A Copier is the executor, as the calls that reach a cluster or a tensor see it.
type Copier interface {
	// ClusterBytes is like SharedBytes, for an address in the shared memory of any block of the cluster.
	ClusterBytes(c *vec.Call, lane int, addr, size, align uint32, use vec.Use) ([]byte, error)
	// ReadTensorMap returns the map at an address, and its tensor's address. The map must not be changed.
	ReadTensorMap(c *vec.Call, lane int, addr uint64) (*Tensor, error)
	// AcquireTensorMap lets later copies use what has been written to the map at an address, or to all for 0.
	AcquireTensorMap(c *vec.Call, addr uint64)
	// Gather reads a box from global memory, and returns its packed bytes, with TF32 rounded.
	// Those outside the tensor hold fill.
	Gather(c *vec.Call, lane int, t *Tensor, r *box.Request, fill uint16) ([]byte, error)
	// Place writes what Gather has returned to a block of the cluster.
	Place(c *vec.Call, lane int, addr uint32) error
	// Scatter has move combine each run of a box in the block's shared memory with its place in global memory.
	Scatter(c *vec.Call, lane int, t *Tensor, r *box.Request, offset uint32, move Move) error
	// CancelCluster takes a cluster that has not started out of the grid, and gives its first block.
	CancelCluster() (first hw.Dim3, cancelled bool)
	// NoteWait says that a test of the mbarrier at an offset has failed, so that a deadlock can name it.
	// The offset is 0 after a test that passes.
	NoteWait(c *vec.Call, offset uint32)
	// ClusterBlocks counts the blocks of the cluster.
	ClusterBlocks() int
}

// CopierOf returns the executor that made a call.
func CopierOf(c *vec.Call) Copier { return c.Host.(Copier) }

// A Tensor is a decoded tensor map.
type Tensor struct {
	tensormap.Map
	Base hw.VA
}

// A Move copies or reduces some bytes into as many others.
type Move func(destination, source []byte)
