package asm

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sass/cubin"
	"github.com/doorbell/doorbell/sass/flow"
)

type directive struct {
	run        func(*assembler, *cursor)
	inFunction bool
}

var directives map[string]directive

func init() { // not an initialiser, since the directives list each other in their errors
	directives = map[string]directive{
		".target":   {run: (*assembler).target},
		".kernel":   {run: func(a *assembler, c *cursor) { a.function(c, true) }},
		".function": {run: func(a *assembler, c *cursor) { a.function(c, false) }},
		".define":   {run: (*assembler).define},
		".extern":   {run: func(a *assembler, c *cursor) { a.declare(c, c.next(), &cubin.Symbol{Name: c.name("a symbol")}) }},
		".weak":     {run: (*assembler).weak},
		".reloc":    {run: (*assembler).reloc},

		".param":      {(*assembler).param, true},
		".parambase":  {(*assembler).paramBase, true},
		".parambytes": {(*assembler).paramBytes, true},
		".registers": {func(a *assembler, c *cursor) {
			a.current.Registers, a.current.registersAt = uint32(c.number("a register count", 255)), c
		}, true},
		".barriers":   {func(a *assembler, c *cursor) { a.current.Barriers = uint32(c.number("a barrier count", maxBarriers)) }, true},
		".shared":     {func(a *assembler, c *cursor) { a.current.SharedBytes = c.size() }, true},
		".stack":      {func(a *assembler, c *cursor) { a.current.StackBytes = c.size() }, true},
		".maxthreads": {func(a *assembler, c *cursor) { a.current.MaxThreads = c.shape() }, true},
		".reqthreads": {func(a *assembler, c *cursor) { a.current.RequiredThreads = c.shape() }, true},
		".attribute":  {(*assembler).attribute, true},
		".subroutine": {(*assembler).subroutine, true},
		".targets":    {(*assembler).targets, true},
		".loc":        {(*assembler).loc, true},
		".word":       {(*assembler).rawWord, true},

		".constant": {run: (*assembler).constant},
		".global":   {run: func(a *assembler, _ *cursor) { a.enter(&cubin.Section{Name: globalName, Kind: cubin.Global}) }},
		".zeroed":   {run: func(a *assembler, _ *cursor) { a.enter(&cubin.Section{Name: zeroedName, Kind: cubin.Global}) }},
		".align":    {run: (*assembler).align},
		".zero":     {run: func(a *assembler, c *cursor) { a.zeros(c, c.number("a size", 1<<40)) }},
		".size":     {run: (*assembler).variableSize},
		".ascii":    {run: func(a *assembler, c *cursor) { a.emit(c, []byte(c.quoted())) }},
		".u8":       {run: integers(1)},
		".u16":      {run: integers(2)},
		".u32":      {run: integers(4)},
		".u64":      {run: integers(8)},
		".f32":      {run: floats(32)},
		".f64":      {run: floats(64)},
	}
}

const (
	globalName = ".nv.global.init"
	zeroedName = ".nv.global"
)

func directiveNames() string { return strings.Join(slices.Sorted(maps.Keys(directives)), " ") }

func (c *cursor) size() uint32 { return uint32(c.number("a size in bytes", math.MaxUint32)) }

func (c *cursor) shape() hw.Dim3 {
	d := [3]uint32{1, 1, 1}
	for i := 0; i == 0 || i < len(d) && c.take(","); i++ {
		d[i] = uint32(c.number("a thread count", math.MaxUint32))
	}
	return hw.Dim3{X: d[0], Y: d[1], Z: d[2]}
}

// paramBases says where each architecture's launch data ends in bank 0.
var paramBases = map[hw.Arch]uint32{hw.SM80: 0x160, hw.SM86: 0x160, hw.SM89: 0x160, hw.SM90: 0x210, hw.SM120: 0x380}

func (a *assembler) target(c *cursor) {
	a.finishModule()
	start := c.next()
	digits, specific := strings.CutSuffix(strings.ToLower(c.word()), "a")
	n, err := strconv.ParseUint(strings.TrimPrefix(digits, "sm_"), 10, 8)
	if err != nil || paramBases[hw.Arch(n)] == 0 {
		c.at, a.fatal = start, true
		c.expected("sm_80, sm_86, sm_89, sm_90, sm_90a, sm_120 or sm_120a")
	}
	a.unit = &unit{module: &cubin.Module{Target: cubin.Target{Arch: hw.Arch(n), Specific: specific}},
		symbols: map[string]*cubin.Symbol{}, sections: map[string]*cubin.Section{}, functions: map[*cubin.Function]*function{},
		defines: map[string]string{}, sized: map[*cubin.Symbol]bool{}}
}

// enter makes s current, or goes back to the section that has its name.
func (a *assembler) enter(s *cubin.Section) {
	if a.sections[s.Name] == nil {
		s.Align = max(s.Align, 1)
		a.sections[s.Name] = s
		a.module.Sections = append(a.module.Sections, s)
	}
	a.section, a.current = a.sections[s.Name], nil
}

func (a *assembler) function(c *cursor, kernel bool) {
	at := c.next()
	f := &cubin.Function{Symbol: cubin.Symbol{Name: c.name("a name")}, Kernel: kernel}
	if a.declare(c, at, &f.Symbol); c.err != nil {
		a.fatal = true
		return
	}
	if kernel {
		f.ParamBase = paramBases[a.module.Arch]
	}
	f.Section = &cubin.Section{Name: ".text." + f.Name, Kind: cubin.Code, Owner: f, Align: 128}
	a.enter(f.Section)
	a.current = &function{Function: f, start: c, labels: map[string]uint32{}, defines: map[string]string{}}
	a.functions[f] = a.current
	a.module.Functions = append(a.module.Functions, f)
}

const maxDefineBytes = 256

func (a *assembler) define(c *cursor) {
	name := c.name("a name")
	c.take(",")
	start := c.next()
	if c.done() {
		c.expected("the text that " + name + " stands for")
	}
	text := strings.TrimSpace(a.expand(c, false).text[start:])
	if len(text) > maxDefineBytes {
		c.fail(start, "expected at most %d characters", maxDefineBytes)
	} else if a.current != nil {
		a.current.defines[name] = text
	} else {
		a.defines[name] = text
	}
}

func (a *assembler) weak(c *cursor) {
	at := c.next()
	s := &cubin.Symbol{Name: c.name("a symbol"), Weak: true}
	c.need(",")
	s.Offset = c.number("a value", math.MaxUint64)
	a.declare(c, at, s)
}

func (a *assembler) reloc(c *cursor) {
	start := c.next()
	kind, ok := cubin.ParseRelocType(strings.ToUpper(c.word()))
	if !ok {
		c.at = start
		c.expected("a relocation type, such as R_CUDA_64")
	} else if a.section == nil {
		c.fail(0, "expected a function or a data section before .reloc")
	}
	c.need(",")
	if target := c.address(); c.err == nil {
		a.relocate(c, kind, target)
	}
}

// maxParamBytes is CUDA's limit.
const maxParamBytes = 32764

// naturalOffset places a parameter of the given size after end, as C would a scalar.
func naturalOffset(end, size uint32) uint32 {
	align := uint32(1) << min(bits.TrailingZeros32(size), 3)
	return (end + align - 1) &^ (align - 1)
}

func (a *assembler) param(c *cursor) {
	f := a.current
	name := c.name("a parameter's name")
	c.need(",")
	p := cubin.Param{Size: uint32(c.number("a size in bytes", maxParamBytes))}
	if p.Offset = naturalOffset(f.ParamBytes, p.Size); c.take(",") {
		p.Offset = uint32(c.number("an offset", maxParamBytes))
	}
	if p.Offset+p.Size > maxParamBytes || len(f.Params) >= maxParamBytes {
		c.fail(0, "expected at most %d bytes of parameters", maxParamBytes)
		return
	}
	f.Params, f.ParamBytes = append(f.Params, p), max(f.ParamBytes, p.Offset+p.Size)
	f.defines[name] = fmt.Sprintf("c[0x0][%#x]", f.ParamBase+p.Offset)
	f.defines[name+".lo"] = f.defines[name]
	f.defines[name+".hi"] = fmt.Sprintf("c[0x0][%#x]", f.ParamBase+p.Offset+4)
}

func (a *assembler) paramBase(c *cursor) {
	if len(a.current.Params) > 0 {
		c.fail(0, "expected .parambase before the first .param")
	}
	a.current.ParamBase = uint32(c.number("an offset in bank 0", cubin.BankBytes-maxParamBytes))
}

func (a *assembler) paramBytes(c *cursor) {
	a.current.ParamBytes = max(a.current.ParamBytes, uint32(c.number("a size in bytes", maxParamBytes)))
}

// codeOffset reads a label of the current function, whose offset is stored once it is known.
func (a *assembler) codeOffset(c *cursor, f *function, store func(uint32)) {
	wrapped := c.take("`(")
	at, name := c.next(), c.name("a label")
	if wrapped {
		c.need(")")
	}
	a.afterwards(c, func() {
		offset, ok := f.label(name)
		if !ok {
			c.fail(at, "label %s is not defined in %s", name, f.Name)
		}
		store(offset)
	})
}

var formatNames = [...]string{cubin.FormatByte: "byte", cubin.FormatHalf: "half", cubin.FormatSized: "words"}

func (a *assembler) attribute(c *cursor) {
	f, at := a.current, c.next()
	attr := cubin.Attribute{ID: cubin.AttributeID(c.number("an attribute's number", 255)), Format: cubin.FormatNone}
	if attr.ID.HasField() {
		c.fail(at, "expected the directive for attribute %#x, which has its own", attr.ID)
	}
	if c.take(",") {
		start := c.next()
		format := slices.Index(formatNames[:], strings.ToLower(c.word()))
		if format <= 0 {
			c.at = start
			c.expected("byte, half or words")
		}
		attr.Format = cubin.AttributeFormat(format)
	}
	index := len(f.Attributes)
	if attr.Format == cubin.FormatByte || attr.Format == cubin.FormatHalf {
		c.need(",")
		attr.Value = uint16(c.number("a value", math.MaxUint16))
	}
	for attr.Format == cubin.FormatSized && c.take(",") {
		i := len(attr.Words)
		if attr.Words = append(attr.Words, 0); !c.done() && isDigit(c.text[c.at]) {
			attr.Words[i] = uint32(c.number("a word", math.MaxUint32))
		} else {
			a.codeOffset(c, f, func(offset uint32) { f.Attributes[index].Words[i] = offset })
		}
	}
	f.Attributes = append(f.Attributes, attr)
}

func (a *assembler) subroutine(c *cursor) {
	at := c.next()
	s := &cubin.Symbol{Name: c.name("a name"), Section: a.section, Offset: a.section.Size}
	a.declare(c, at, s)
	a.current.labels[s.Name] = uint32(s.Offset)
	a.current.Subroutines = append(a.current.Subroutines, s)
}

func (a *assembler) targets(c *cursor) {
	f := a.current
	index := len(f.Jumps)
	f.Jumps = append(f.Jumps, cubin.Jump{Branch: uint32(a.section.Size)})
	for ok := true; ok; ok = c.take(",") {
		a.codeOffset(c, f, func(offset uint32) { f.Jumps[index].Targets = append(f.Jumps[index].Targets, offset) })
	}
}

func (a *assembler) loc(c *cursor) {
	f := a.current
	if !f.located {
		f.located, f.lines = true, nil
	}
	l := cubin.Line{Offset: uint32(a.section.Size)}
	if c.atQuote() || len(f.lines) == 0 {
		l.File = strings.ReplaceAll(c.quoted(), "\x00", "")
		c.need(",")
	} else {
		l.File = f.lines[len(f.lines)-1].File
	}
	l.Line = int(c.number("a line number", math.MaxInt32))
	f.lines = append(f.lines, l)
}

func (a *assembler) rawWord(c *cursor) {
	start := c.next()
	digits, ok := strings.CutPrefix(strings.ToLower(c.word()), "0x")
	var w sass.Word
	var errHi, errLo error
	if ok = ok && len(digits) == 2*sass.WordSize; ok {
		w.Hi, errHi = strconv.ParseUint(digits[:16], 16, 64)
		w.Lo, errLo = strconv.ParseUint(digits[16:], 16, 64)
	}
	if !ok || errHi != nil || errLo != nil {
		c.at = start
		c.expected("0x and 32 hexadecimal digits")
	}
	offset := a.reserve(c, true)
	w.Put(a.section.Data[offset:])
}

func (a *assembler) constant(c *cursor) {
	at := c.next()
	s := &cubin.Section{Kind: cubin.Constant, Bank: int(c.number("a bank", cubin.Banks-1)), Align: 4}
	if s.Name = fmt.Sprintf(".nv.constant%d", s.Bank); s.Bank == 0 {
		c.fail(at, "expected a bank from 1 to %d; bank 0 holds the parameters", cubin.Banks-1)
	}
	if c.take(",") {
		at, name := c.next(), c.name("a kernel")
		if code := a.sections[".text."+name]; code != nil {
			s.Owner, s.Name = code.Owner, s.Name+"."+name
		} else {
			c.fail(at, "expected a kernel that is defined above, found %q", name)
		}
	}
	a.enter(s)
}

// grow extends the current data section by n bytes, if they fit.
func (a *assembler) grow(c *cursor, n uint64) bool {
	s := a.section
	switch {
	case c.err != nil:
	case s == nil || s.Kind == cubin.Code:
		c.fail(0, "expected .constant, .global or .zeroed before data")
	case s.Kind == cubin.Constant && s.Size+n > cubin.BankBytes:
		c.fail(0, "expected at most %d bytes in a constant bank", cubin.BankBytes)
	case s.Name != zeroedName && a.dataBytes+n > MaxDataBytes || s.Size+n > 1<<40:
		c.fail(0, "expected at most 1 GiB of initialised data, and 1 TiB in .zeroed")
	default:
		if s.Size += n; s.Name != zeroedName {
			a.dataBytes += n
		}
	}
	return c.err == nil
}

func (a *assembler) zeros(c *cursor, n uint64) {
	if a.grow(c, n) && a.section.Name != zeroedName {
		a.section.Data = append(a.section.Data, make([]byte, n)...)
	}
}

func (a *assembler) emit(c *cursor, data []byte) {
	if a.section != nil && a.section.Name == zeroedName {
		c.fail(0, "expected only .zero, .align and labels in .zeroed")
	}
	if a.grow(c, uint64(len(data))) {
		a.section.Data = append(a.section.Data, data...)
	}
}

func (a *assembler) align(c *cursor) {
	at, n := c.next(), c.number("an alignment", 1<<20)
	if bits.OnesCount64(n) != 1 {
		c.fail(at, "expected a power of two")
	}
	if a.grow(c, 0) {
		a.section.Align = max(a.section.Align, n)
		a.zeros(c, -a.section.Size&(n-1))
	}
}

func (a *assembler) variableSize(c *cursor) {
	at, name := c.next(), c.name("a variable")
	c.need(",")
	size := c.number("a size in bytes", 1<<40)
	a.afterwards(c, func() {
		v := a.symbols[name]
		if v == nil || v.Section == nil || v.Section.Kind == cubin.Code || v.Offset+size > v.Section.Size {
			c.fail(at, "expected a variable that has %d bytes of its section after it", size)
			return
		}
		v.Size, a.sized[v] = size, true
	})
}

var le = binary.LittleEndian

func integers(size int) func(*assembler, *cursor) {
	return func(a *assembler, c *cursor) {
		for ok := a.grow(c, 0); ok; ok = c.take(",") {
			var v uint64
			switch limit := uint64(1)<<(8*size) - 1; {
			case size >= 4 && c.take("`("):
				a.dataAddress(c, size)
				c.need(")")
			case c.take("-"):
				v = -c.number("a negative number's size", limit/2+1)
			default:
				v = c.number("a number", limit)
			}
			a.emit(c, le.AppendUint64(nil, v)[:size])
		}
	}
}

// dataAddress reads a name in data: a label of the bank's kernel gives its offset, and any symbol its address.
func (a *assembler) dataAddress(c *cursor, size int) {
	s, offset, target := a.section, a.section.Size, c.address()
	f := a.functions[s.Owner]
	if at, ok := f.label(target.name); ok { // the kernel stands above its bank, so its labels are known
		at += uint32(target.offset)
		a.refs = append(a.refs, flow.Reference{Section: s, Offset: uint32(offset), Function: f.Function, Target: at})
		a.afterwards(c, func() { le.PutUint32(s.Data[offset:], at) })
	} else if size == 8 {
		a.relocate(c, cubin.Reloc64, target)
	} else {
		a.relocate(c, cubin.Reloc32, target)
	}
}

func floats(width int) func(*assembler, *cursor) {
	return func(a *assembler, c *cursor) {
		for ok := true; ok; ok = c.take(",") {
			text, _, _ := strings.Cut(c.text[c.next():], ",")
			v, err := strconv.ParseFloat(strings.TrimSpace(text), width)
			if err != nil {
				c.expected(fmt.Sprintf("a %d-bit floating-point number", width))
			}
			if c.at += len(text); width == 32 {
				a.emit(c, le.AppendUint32(nil, math.Float32bits(float32(v))))
			} else {
				a.emit(c, le.AppendUint64(nil, math.Float64bits(v)))
			}
		}
	}
}
