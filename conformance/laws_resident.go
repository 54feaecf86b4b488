package conformance

import (
	"math/rand/v2"
	"sync/atomic"
	"unsafe"

	"github.com/doorbell/doorbell/conformance/kernels"
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/core"
	"github.com/doorbell/doorbell/internal/rig"
	"github.com/doorbell/doorbell/plan"
)

// A resident kernel gives up after so long, so that a broken law ends by itself.
// On a card that must come before the driver's watchdog, which allows a block about 4 s.
const simulatedMilliseconds, cardMilliseconds = 10_000, 2_000

var oneThread = plan.Cover(1, 1)

// A resident is a kernel that runs until the host dismisses it.
type resident struct {
	flag, seen   rig.Block
	milliseconds uint32
}

func newResident(r *rig.Rig) resident {
	k := resident{r.Host(4), r.Host(4), cardMilliseconds}
	if _, simulated := r.Device.(hw.Inspector); simulated {
		k.milliseconds = simulatedMilliseconds
	}
	return k
}

func (k resident) args() []plan.Arg {
	return []plan.Arg{plan.Value(k.flag.Arg()), plan.Value(k.seen.Arg()), plan.Value(k.milliseconds)}
}

func (k resident) dismiss() { atomic.StoreUint32((*uint32)(unsafe.Pointer(&k.flag.View[0])), 1) }

// check is for after the kernel has ended.
func (k resident) check(r *rig.Rig, others string) {
	r.Expect(k.seen.U32(0) == 1, "%s did not finish until a resident kernel had given up", others)
}

func lawResidentBesideStreams(r *rig.Rig, _ *rand.Rand) {
	runtime := core.Attach(r.Device)
	module := rig.Must(runtime.LoadModule(r.Ctx, rig.Must(rig.Must(kernels.Module("laws")).For(r.GPU.Arch))))
	awaitFlag, addOne := rig.Must(module.Kernel("await_flag")), rig.Must(module.Kernel("add_one"))
	memory := rig.Must(runtime.Allocate(r.Ctx, hw.DeviceMemory, 4, "the counter"))
	counter := core.Extent{Owner: memory, At: memory.Range()}
	blocked, free := rig.Must(runtime.NewStream()), rig.Must(runtime.NewStream())
	count := []uint32{7}
	r.OK(free.Write(r.Ctx, counter, plan.AsBytes(count)))

	k := newResident(r)
	defer k.dismiss()
	r.OK(blocked.Launch(r.Ctx, awaitFlag, oneThread, k.args()))
	for range 2 {
		r.OK(free.Launch(r.Ctx, addOne, oneThread, []plan.Arg{counter.Arg()}))
		r.OK(free.Launch(r.Ctx, addOne, oneThread, []plan.Arg{counter.Arg()}))
		r.OK(free.Read(r.Ctx, plan.AsBytes(count), counter))
	}
	k.dismiss()
	r.OK(blocked.Synchronize(r.Ctx))
	k.check(r, "another stream's work")
	r.Expect(count[0] == 11, "7 and four increments made %d", count[0])
	for _, release := range []func() error{counter.Free, module.Close, blocked.Close, free.Close, runtime.Detach} {
		r.OK(release())
	}
}

func lawResidentBesideQueues(r *rig.Rig, _ *rand.Rand) {
	k, count := newResident(r), r.Semaphore()
	defer k.dismiss()
	b := plan.New(rig.Must(kernels.Module("laws")))
	b.NewQueue("blocked").Launch("await_flag", oneThread, k.args()...)
	counter, free := b.Buffer("counter", 8), b.NewQueue("free")
	free.Fill(counter, plan.Value(uint64(7)))
	free.Relaunch(free.Launch("add_one", oneThread, counter.Arg()))
	free.Copy(plan.Borrow("count", count.Slice(0, 8).Range), counter)
	p := rig.Must(b.Compile(r.Ctx, r.Device, plan.Options{Profile: true}))
	defer p.Close()

	ran := make(chan error, 1)
	go func() {
		_, err := p.Run(r.Ctx)
		ran <- err
	}()
	r.Wait(count, 9)
	k.dismiss()
	r.OK(<-ran)
	k.check(r, "another queue's work")
	r.OK(p.Close())
}
