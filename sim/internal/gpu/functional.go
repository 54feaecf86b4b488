package gpu

import (
	"errors"
	"fmt"
	"time"

	"github.com/doorbell/doorbell/hw"
)

type running struct{}

// functional is the engine that keeps only the clock of the front end.
type functional struct{ now time.Duration }

func newFunctional(*GPU) *functional { return &functional{now: time.Second} }

func (e *functional) Start(*Grid) error {
	return fmt.Errorf("%w: the SASS executor is not built", errors.ErrUnsupported)
}
func (e *functional) Run([]*Grid) (bool, error) { return false, nil }
func (e *functional) Stuck(*Grid) *hw.Fault     { return nil }
func (e *functional) InvalidateCode()           {}
func (e *functional) Spend(bytes uint64)        { e.now += 32 + time.Duration(bytes>>9) }
func (e *functional) Now() time.Duration        { return e.now }
func (e *functional) Close()                    {}
