package cuda

import (
	"cmp"
	"errors"

	"github.com/doorbell/doorbell/cuda/internal/link"
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/core"
	"github.com/doorbell/doorbell/internal/feature"
	"github.com/doorbell/doorbell/internal/ptx"
)

func init() {
	tables = append(tables, table{
		"__cudaGetKernel cudaGetKernel":                                (*call).kernelHandle,
		"cudaGetFuncBySymbol cuKernelGetFunction":                      gpuCall.functionHandle,
		"cuFuncGetModule cuKernelGetLibrary":                           deviceCall.codeOfKernel,
		"cudaFuncGetName cuFuncGetName cuKernelGetName":                deviceCall.kernelName,
		"cudaFuncGetParamInfo cuFuncGetParamInfo cuKernelGetParamInfo": deviceCall.parameterInfo,
		"cuFuncLoad":     gpuCall.loadFunction,
		"cuFuncIsLoaded": gpuCall.isLoaded,

		"cudaFuncGetAttributes":                   gpuCall.functionAttributes,
		"cuFuncGetAttribute":                      gpuCall.functionAttribute,
		"cuKernelGetAttribute":                    deviceCall.kernelAttribute,
		"cudaFuncSetAttribute cuFuncSetAttribute": gpuCall.setFunctionAttribute,
		"cudaKernelSetAttributeForDevice":         gpuCall.setFunctionAttribute,
		"cuKernelSetAttribute":                    deviceCall.setKernelAttribute,
		"cudaFuncSetCacheConfig cuFuncSetCacheConfig cuKernelSetCacheConfig": deviceCall.preferConfiguration,
		"cudaFuncSetSharedMemConfig cuFuncSetSharedMemConfig":                deviceCall.preferConfiguration,
	})
}

// A kernel is an entry point of a code. The program names it by a handle, or by its stand-in on the host.
type kernel struct {
	code *code
	// name is read from nameAt when a registered kernel is first used.
	name    string
	nameAt  cString
	standIn link.Address
	self    handle[kernel]
}

// A function is a kernel that one context has loaded.
type function struct {
	*core.Kernel
	hasManaged bool // It is that of its module.
	// chosen has the attributes that the program may set.
	chosen map[functionAttribute]int32
	// parameters is where the stub finds their layout, once a launch has been remembered.
	parameters link.Address
}

func (k *kernel) handle(c *call) handle[kernel] {
	if k.self == 0 {
		k.self = newHandle(c.process, nil, k)
	}
	return k.self
}

func (c *call) findKernel(h handle[kernel]) (k *kernel, err error) {
	k, _ = h.find(c)
	k = cmp.Or(k, c.kernels[link.Address(h)])
	if k == nil || k.code.unloaded {
		return nil, errInvalidFunction
	}
	if k.name == "" {
		k.name, err = k.nameAt.get(c)
	}
	return k, err
}

// findFunction loads the kernel if the context has not yet.
func (c gpuCall) findFunction(h handle[kernel]) (*function, error) {
	k, err := c.findKernel(h)
	if err != nil {
		return nil, err
	}
	return c.functionOf(k)
}

func (c gpuCall) functionOf(k *kernel) (*function, error) {
	m, err := c.load(k.code)
	if err != nil {
		return nil, err
	}
	if f := m.functions[k]; f != nil {
		return f, nil
	}
	loaded, err := m.Kernel(k.name)
	if _, isCode := errors.AsType[*ptx.Error](err); isCode || errors.Is(err, errors.ErrUnsupported) {
		return nil, explainCode(err)
	}
	if err != nil {
		return nil, explained{errInvalidFunction, err}
	}
	loaded.AsksToCooperate = true
	f := &function{Kernel: loaded, hasManaged: m.hasManaged}
	f.chosen = map[functionAttribute]int32{
		attributeMostDynamicShared: max(defaultSharedBytes-f.staticShared(&c.runtime.GPU), 0),
		attributeCarveOut:          -1,
	}
	m.functions[k] = f
	return f, nil
}

// staticShared leaves out the system's part, which newer architectures count in a kernel's own.
func (f *function) staticShared(gpu *hw.GPU) int32 {
	size := f.Function.SharedBytes
	if gpu.Arch.Has(feature.ReservedSharedFirst) {
		size -= min(size, hw.ReservedSharedBytes)
	}
	return int32(size)
}

// mostThreads is the largest block that the kernel's registers and its launch bounds allow.
func (f *function) mostThreads(gpu *hw.GPU) uint32 {
	most := uint32(hw.MaxBlockThreads)
	for _, bound := range []hw.Dim3{f.Function.MaxThreads, f.Function.RequiredThreads} {
		if bound.X != 0 {
			most = min(most, bound.X*max(bound.Y, 1)*max(bound.Z, 1))
		}
	}
	for most > hw.WarpSize && f.blocksPerSM(gpu, most, 0) == 0 {
		most = hw.RoundUp(most, hw.WarpSize) - hw.WarpSize
	}
	return most
}

func (c *call) kernelHandle(out pointer[handle[kernel]], standIn handle[kernel]) error {
	k, err := c.findKernel(standIn)
	if err != nil {
		return err
	}
	return out.set(c, k.handle(c))
}

func (c gpuCall) functionHandle(out pointer[handle[kernel]], h handle[kernel]) error {
	if err := c.loadFunction(h); err != nil {
		return err
	}
	return c.kernelHandle(out, h)
}

func (c gpuCall) loadFunction(h handle[kernel]) error {
	_, err := c.findFunction(h)
	return err
}

func (c gpuCall) isLoaded(out pointer[int32], h handle[kernel]) error {
	k, err := c.findKernel(h)
	if err != nil {
		return err
	}
	return out.set(c.call, truth(c.modules[k.code] != nil))
}

func (c deviceCall) codeOfKernel(out pointer[handle[code]], h handle[kernel]) error {
	k, err := c.findKernel(h)
	if err != nil {
		return err
	}
	if k.code.self == 0 {
		k.code.self = newHandle(c.process, nil, k.code)
	}
	return out.set(c.call, k.code.self)
}

func (c deviceCall) kernelName(out pointer[cString], h handle[kernel]) error {
	k, err := c.findKernel(h)
	if err != nil {
		return err
	}
	return setText(c.call, out, k.name)
}

// onDevice is for the calls on a library's kernel, which need no current context.
func (c deviceCall) onDevice() (gpuCall, error) {
	if c.thread.current() != nil {
		return c.inContext()
	}
	if err := c.device.startRuntime(); err != nil {
		return gpuCall{}, err
	}
	return c.in(c.device.primary)
}

func (c deviceCall) parameterInfo(h handle[kernel], index uint64, offset, size pointer[uint64]) error {
	inContext, err := c.onDevice()
	if err != nil {
		return err
	}
	f, err := inContext.findFunction(h)
	if err != nil {
		return err
	}
	if index >= uint64(len(f.Function.Params)) {
		return errInvalidValue
	}
	p := f.Function.Params[index]
	return errors.Join(offset.set(c.call, uint64(p.Offset)), size.offer(c.call, uint64(p.Size)))
}

// preferConfiguration takes a preference for the split of L1 or the width of its banks, which changes no result.
func (c deviceCall) preferConfiguration(h handle[kernel], config cacheConfig) error {
	if config > lastCacheConfig {
		return errInvalidValue
	}
	_, err := c.findKernel(h)
	return err
}

type functionAttribute int32

const (
	attributeMostThreads       functionAttribute = 0  // CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK
	attributeStaticShared      functionAttribute = 1  // CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES
	attributeConstantBytes     functionAttribute = 2  // CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES
	attributeLocalBytes        functionAttribute = 3  // CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES
	attributeRegisters         functionAttribute = 4  // CU_FUNC_ATTRIBUTE_NUM_REGS
	attributePTXVersion        functionAttribute = 5  // CU_FUNC_ATTRIBUTE_PTX_VERSION
	attributeBinaryVersion     functionAttribute = 6  // CU_FUNC_ATTRIBUTE_BINARY_VERSION
	attributeMostDynamicShared functionAttribute = 8  // cudaFuncAttributeMaxDynamicSharedMemorySize
	attributeCarveOut          functionAttribute = 9  // cudaFuncAttributePreferredSharedMemoryCarveout
	attributeMustSetClusters   functionAttribute = 10 // cudaFuncAttributeClusterDimMustBeSet
	attributeClusterWidth      functionAttribute = 11 // cudaFuncAttributeRequiredClusterWidth
	attributeClusterHeight     functionAttribute = 12 // cudaFuncAttributeRequiredClusterHeight
	attributeClusterDepth      functionAttribute = 13 // cudaFuncAttributeRequiredClusterDepth
	attributeLargeClusters     functionAttribute = 14 // cudaFuncAttributeNonPortableClusterSizeAllowed
	attributeClusterPolicy     functionAttribute = 15 // cudaFuncAttributeClusterSchedulingPolicyPreference
)

// attributesOf gives the value of each attribute of a kernel, by number.
func (c gpuCall) attributesOf(h handle[kernel]) (all [attributeClusterPolicy + 1]int32, err error) {
	const userConstantBank = 3
	f, err := c.findFunction(h)
	if err != nil {
		return all, err
	}
	unit := f.Cubin()
	gpu := &c.runtime.GPU
	all[attributeMostThreads] = int32(f.mostThreads(gpu))
	all[attributeStaticShared] = f.staticShared(gpu)
	all[attributeConstantBytes] = int32(f.Banks()[userConstantBank].Size)
	all[attributeLocalBytes] = int32(f.Function.StackBytes)
	all[attributeRegisters] = int32(f.Registers)
	all[attributePTXVersion] = int32(unit.Arch)
	all[attributeBinaryVersion] = int32(unit.Arch)
	for attribute, value := range f.chosen {
		all[attribute] = value
	}
	f.describeClusters(all[:])
	return all, nil
}

func (c gpuCall) functionAttribute(out pointer[int32], attribute functionAttribute, h handle[kernel]) error {
	all, err := c.attributesOf(h)
	if err != nil {
		return err
	}
	if attribute < 0 || int(attribute) >= len(all) {
		return errInvalidValue
	}
	return out.set(c.call, all[attribute])
}

func (c deviceCall) kernelAttribute(
	out pointer[int32], attribute functionAttribute, h handle[kernel], o ordinal,
) error {
	inContext, err := c.onDevice()
	if err := cmp.Or(o.check(), err); err != nil {
		return err
	}
	return inContext.functionAttribute(out, attribute, h)
}

// runtimeAttributes is the start of cudaFuncAttributes, which has room to grow after these.
type runtimeAttributes struct { // cudaFuncAttributes
	sharedSizeBytes, constSizeBytes, localSizeBytes                   uint64
	maxThreadsPerBlock, numRegs, ptxVersion, binaryVersion            int32
	_                                                                 int32
	maxDynamicSharedSizeBytes, preferredShmemCarveout                 int32
	clusterDimMustBeSet                                               int32
	requiredClusterWidth, requiredClusterHeight, requiredClusterDepth int32
	clusterSchedulingPolicyPreference, nonPortableClusterSizeAllowed  int32
	_                                                                 [16]int32
}

func (c gpuCall) functionAttributes(out pointer[runtimeAttributes], h handle[kernel]) error {
	all, err := c.attributesOf(h)
	if err != nil {
		return err
	}
	return out.set(c.call, runtimeAttributes{
		sharedSizeBytes:                   uint64(all[attributeStaticShared]),
		constSizeBytes:                    uint64(all[attributeConstantBytes]),
		localSizeBytes:                    uint64(all[attributeLocalBytes]),
		maxThreadsPerBlock:                all[attributeMostThreads],
		numRegs:                           all[attributeRegisters],
		ptxVersion:                        all[attributePTXVersion],
		binaryVersion:                     all[attributeBinaryVersion],
		maxDynamicSharedSizeBytes:         all[attributeMostDynamicShared],
		preferredShmemCarveout:            all[attributeCarveOut],
		clusterDimMustBeSet:               all[attributeMustSetClusters],
		requiredClusterWidth:              all[attributeClusterWidth],
		requiredClusterHeight:             all[attributeClusterHeight],
		requiredClusterDepth:              all[attributeClusterDepth],
		clusterSchedulingPolicyPreference: all[attributeClusterPolicy],
		nonPortableClusterSizeAllowed:     all[attributeLargeClusters],
	})
}

func (c gpuCall) setFunctionAttribute(h handle[kernel], attribute functionAttribute, value int32) error {
	const wholeCarveOut = 100
	f, err := c.findFunction(h)
	if err != nil {
		return err
	}
	gpu := &c.runtime.GPU
	valid := false
	switch attribute {
	case attributeMostDynamicShared:
		valid = value >= 0 && value <= int32(gpu.SharedPerBlock)-f.staticShared(gpu)
	case attributeCarveOut:
		valid = value >= -1 && value <= wholeCarveOut
	case attributeClusterWidth, attributeClusterHeight, attributeClusterDepth:
		valid = f.mayChooseCluster(attribute, value)
	case attributeLargeClusters, attributeClusterPolicy:
		valid = value >= 0
	}
	if !valid {
		return errInvalidValue
	}
	if f.chosen[attribute] != value {
		f.chosen[attribute] = value
		c.link.ForgetLaunches()
	}
	return nil
}

func (c deviceCall) setKernelAttribute(attribute functionAttribute, value int32, h handle[kernel], o ordinal) error {
	inContext, err := c.onDevice()
	if err := cmp.Or(o.check(), err); err != nil {
		return err
	}
	return inContext.setFunctionAttribute(h, attribute, value)
}
