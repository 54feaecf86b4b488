package cuda

import (
	"encoding/binary"
	"math"

	"github.com/doorbell/doorbell/cuda/internal/link"
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/core"
	"github.com/doorbell/doorbell/internal/core/lower"
)

var (
	largestBlock = hw.Dim3{X: hw.MaxBlockThreads, Y: hw.MaxBlockThreads, Z: 64}
	largestGrid  = hw.Dim3{X: math.MaxInt32, Y: math.MaxUint16, Z: math.MaxUint16}
)

// A launchRequest is a launch as the program describes it, in any of the calls for that.
type launchRequest struct {
	kernel      handle[kernel]
	grid, block hw.Dim3
	shared      uint64
	cooperative bool
	// cluster is zero unless an attribute gives it.
	cluster   hw.Dim3
	dependent bool
	// events are recorded once the kernel has ended, which is the latest that CUDA allows.
	events [2]handle[event]
	// The arguments come as a pointer to each, or else packed as the extra list of cuLaunchKernel describes.
	arguments pointer[link.Address]
	extra     pointer[uint64]
}

// A launch is work that runs a kernel.
type launch struct {
	request  launchRequest
	function *function
	shape    lower.Shape
	// arguments are laid out as the kernel's parameters are.
	arguments []byte
}

// newLaunch checks a request, and copies its arguments.
func (c gpuCall) newLaunch(r launchRequest) (*launch, error) {
	f, err := c.findFunction(r.kernel)
	if err != nil {
		return nil, err
	}
	l := &launch{request: r, function: f, arguments: c.Payload}
	l.shape = lower.Shape{Grid: r.grid, Block: r.block, Shared: uint32(r.shared), Cooperative: r.cooperative}
	l.shape.Cluster, l.shape.Dependent = f.clusterOf(&c.runtime.GPU, r), r.dependent
	if f.StackBytes > 0 && c.limits[limitStack] > defaultLimits[limitStack] {
		l.shape.Stack = uint32(c.limits[limitStack])
	}
	if c.Posted { // One like it has been checked, and the stub has copied the arguments.
		return l, nil
	}
	if err := f.checkLaunch(&c.runtime.GPU, r); err != nil {
		return nil, err
	}
	l.arguments, err = c.readArguments(f, r)
	if err != nil {
		return nil, err
	}
	return l, c.pinArguments(l.arguments)
}

func within(d, most hw.Dim3) bool { return d.X-1 < most.X && d.Y-1 < most.Y && d.Z-1 < most.Z }

// checkLaunch gives each way in which a launch can be refused its documented status.
func (f *function) checkLaunch(gpu *hw.GPU, r launchRequest) error {
	threads := r.block.Count()
	required := f.Function.RequiredThreads
	mostShared := uint64(f.chosen[attributeMostDynamicShared])
	switch {
	case !within(r.grid, largestGrid):
		return errInvalidConfiguration.because("kernel %s cannot have a grid of %v", f.Name, r.grid)
	case !within(r.block, largestBlock) || threads > hw.MaxBlockThreads:
		return errInvalidConfiguration.because("kernel %s cannot have a block of %v", f.Name, r.block)
	case f.blocksPerSM(gpu, uint32(threads), 0) == 0:
		return errLaunchOutOfResources.because("kernel %s has %d registers, too many for %d threads",
			f.Name, f.Registers, threads)
	case threads > uint64(f.mostThreads(gpu)):
		return errInvalidValue.because("the launch bounds of kernel %s allow fewer than %d threads", f.Name, threads)
	case required.X != 0 && r.block != (hw.Dim3{X: required.X, Y: max(required.Y, 1), Z: max(required.Z, 1)}):
		return errInvalidValue.because("kernel %s was compiled for a block of %v, not %v", f.Name, required, r.block)
	case r.shared > mostShared:
		return errInvalidValue.because("kernel %s may have %d bytes of dynamic shared memory, not %d; "+
			"cudaFuncAttributeMaxDynamicSharedMemorySize raises that", f.Name, mostShared, r.shared)
	}
	resident, err := f.residentBlocks(gpu, r)
	if err != nil {
		return err
	}
	if r.cooperative && r.grid.Count() > uint64(resident) {
		return errCooperativeTooLarge.because("kernel %s has %d blocks, and %d fit at once",
			f.Name, r.grid.Count(), resident)
	}
	return nil
}

func (c *call) readArguments(f *function, r launchRequest) ([]byte, error) {
	packed := make([]byte, f.Function.ParamBytes)
	parameters := f.Function.Params
	switch {
	case len(parameters) == 0:
		return packed, nil
	case r.extra != 0 && r.arguments != 0:
		return nil, errInvalidValue
	case r.extra != 0:
		return packed, c.readExtra(packed, r.extra)
	}
	addresses, err := r.arguments.getAll(c, uint64(len(parameters)))
	if err != nil {
		return nil, err
	}
	// One read takes all the arguments, and leaves them with no padding between.
	spans := make([]link.Span, len(parameters))
	total := 0
	for i, p := range parameters {
		spans[i] = link.Span{At: addresses[i], Size: uint64(p.Size)}
		total += int(p.Size)
	}
	dense := make([]byte, total)
	err = c.link.Gather(dense, spans)
	for _, p := range parameters {
		dense = dense[copy(packed[p.Offset:][:p.Size], dense):]
	}
	return packed, err
}

const (
	extraEnd     = 0 // CU_LAUNCH_PARAM_END_AS_INT
	extraPointer = 1 // CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT
	extraSize    = 2 // CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT
)

// readExtra follows a list of names and values that says where the packed arguments are.
func (c *call) readExtra(packed []byte, list pointer[uint64]) error {
	const wordBytes, mostPairs = 8, 16
	values := map[uint64]uint64{}
	for range mostPairs {
		name, err := list.get(c)
		if err != nil {
			return err
		}
		if name == extraEnd {
			break
		}
		values[name], err = (list + wordBytes).get(c)
		if err != nil {
			return err
		}
		list += 2 * wordBytes
	}
	size, err := pointer[uint64](values[extraSize]).get(c)
	if err != nil {
		return err
	}
	if size < uint64(len(packed)) {
		return errLaunchOutOfResources.because("the arguments have %d bytes, and the kernel takes %d", size, len(packed))
	}
	return c.link.Read(packed, link.Address(values[extraPointer]))
}

// args cuts the launch's arguments up for the runtime.
func (l *launch) args() []lower.Arg {
	parameters := l.function.Function.Params
	args := make([]lower.Arg, len(parameters))
	for i, p := range parameters {
		args[i] = lower.Bytes(l.arguments[p.Offset:][:p.Size])
	}
	return args
}

func (l *launch) submit(c gpuCall, s *core.Stream) error {
	return s.Launch(c.ctx, l.function.Kernel, l.shape, l.args())
}

// launch queues a kernel.
func (c gpuCall) launch(r launchRequest, on handle[stream]) error {
	l, err := c.newLaunch(r)
	if err != nil {
		return err
	}
	if err := c.enqueue(on, l); err != nil {
		return err
	}
	c.checkLateCopy(l, on)
	if c.device.launchesBlock {
		return c.finishLaunch(on)
	}
	anyGridSuits := l.shape.Cluster == hw.Dim3{}
	alwaysWatched := l.function.hasManaged && c.watchesHost()
	if c.symbol.kind != link.Ask && !c.Posted && r.extra == 0 && anyGridSuits && !alwaysWatched {
		return c.rememberLaunch(l.function)
	}
	return nil
}

// finishLaunch waits for the stream, unless it is being captured.
func (c gpuCall) finishLaunch(on handle[stream]) error {
	s, err := c.findStream(on)
	if err != nil || s.tail.Active() {
		return err
	}
	return c.waitFor(c.fences(s)...)
}

// rememberLaunch lets the thread post launches like this one without waiting.
// Whatever could make one fail must call [link.Process.ForgetLaunches].
func (c *call) rememberLaunch(f *function) (err error) {
	if f.parameters == 0 {
		layout := []uint32{uint32(len(f.Function.Params)), f.Function.ParamBytes}
		for _, p := range f.Function.Params {
			layout = append(layout, p.Offset, p.Size)
		}
		encoded, _ := binary.Append(nil, binary.LittleEndian, layout)
		f.parameters, err = c.link.Constant(string(encoded))
	}
	c.Thread.RememberLaunch(f.parameters)
	return err
}
