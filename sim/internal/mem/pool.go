package mem

import (
	"errors"
	"math/bits"
)

const (
	// Objects are pooled in sizes that are powers of two, up to this one.
	pooledBits = 21
	// mostPooled are kept of each size.
	mostPooled = 8
)

// A Pool makes objects, and keeps those that were barely used for the next. Unmapping stops every core that runs
// the process, and each first touch of a page is a fault, which together are much of the cost of a small plan.
// Its caller does the locking.
type Pool struct {
	spare [pooledBits + 1][][]byte
}

func classOf(size uint64) int { return bits.Len64(size - 1) }

// New is like the function [New].
func (p *Pool) New(size uint64) (*Object, error) {
	class := classOf(size)
	if class > pooledBits {
		return New(size)
	}
	if n := len(p.spare[class]); n > 0 {
		whole := p.spare[class][n-1]
		p.spare[class] = p.spare[class][:n-1]
		return &Object{Bytes: whole[:size], whole: whole}, nil
	}
	return newObject(size, 1<<class)
}

// Free is [Object.Free] for an object that came from the pool.
func (p *Pool) Free(o *Object) error {
	class := classOf(uint64(len(o.Bytes)))
	if class > pooledBits || len(p.spare[class]) == mostPooled || !wipe(o.whole) {
		return o.Free()
	}
	p.spare[class] = append(p.spare[class], o.whole)
	*o = Object{}
	return nil
}

// Close frees what the pool has kept.
func (p *Pool) Close() (err error) {
	for _, spare := range p.spare {
		for _, whole := range spare {
			err = errors.Join(err, free(whole))
		}
	}
	*p = Pool{}
	return err
}
