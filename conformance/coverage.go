package conformance

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/doorbell/doorbell/conformance/kernels"
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sass/cubin"
)

// Coverage says what the generated cases of a run reached.
type Coverage struct {
	// Forms counts the instruction forms in programs that passed, out of those that the simulator executes.
	Forms           int      `json:"forms"`
	ExecutableForms int      `json:"executable_forms"`
	MissedForms     []string `json:"missed_forms"`
	Methods         []string `json:"methods"`
	// QMDFields are the fields of [hw.QMD] that some launch set.
	QMDFields []string `json:"qmd_fields"`
	// Spills counts the builds whose parameters overflowed the program region.
	Spills int `json:"spills"`
	// MostLaunches is the length of the longest QMD table.
	MostLaunches int `json:"most_launches"`
}

type method struct {
	subchannel hw.Subchannel
	method     hw.Method
}

type coverage struct {
	forms   map[*sass.Form]bool
	kernels map[string]bool
	methods map[method]bool
	qmd     hw.QMD // It has every field set that any launch has set.
	Coverage
}

func newCoverage() coverage {
	return coverage{forms: map[*sass.Form]bool{}, kernels: map[string]bool{}, methods: map[method]bool{}}
}

func (c *coverage) addCode(arch hw.Arch, code []byte) error {
	var in sass.Inst
	for word := range slices.Chunk(code, sass.WordSize) {
		if err := in.Decode(arch, sass.ReadWord(word)); err != nil {
			return err
		}
		c.forms[in.Form()] = true
	}
	return nil
}

// addKernel adds one of the compiled test kernels.
func (c *coverage) addKernel(arch hw.Arch, module, name string) error {
	if c.kernels[name] {
		return nil
	}
	c.kernels[name] = true
	fatbin, err := kernels.Fatbin(module)
	if err != nil {
		return err
	}
	cubins, err := cubin.Load(fatbin, arch)
	if err != nil {
		return err
	}
	_, kernel, err := cubin.FindKernel(cubins, name)
	if err != nil {
		return err
	}
	return c.addCode(arch, kernel.Code())
}

// A layout is a plan's placement and QMDs, in a form that does not depend on which addresses it was given.
type layout struct {
	Regions []plan.Region
	QMDs    []hw.QMD
}

// addPlan decodes p's commands, and returns its layout without the pushbuffer.
func (c *coverage) addPlan(p *plan.Plan) (l layout, err error) {
	regions := p.Regions()
	relative := func(a *hw.VA) {
		if i := slices.IndexFunc(regions, func(r plan.Region) bool { return r.Contains(*a, 1) }); i >= 0 {
			*a = hw.VA(i+1)<<32 + *a - regions[i].Base
		}
	}
	for _, r := range regions {
		if r.Role == plan.SpillRole {
			c.Spills++
		}
		r.Base = r.Base % hw.VA(hw.DeviceMemory.PageSize())
		r.Host = 0
		if r.Role != plan.PushbufferRole {
			l.Regions = append(l.Regions, r)
		}
	}
	c.MostLaunches = max(c.MostLaunches, p.Certificate().QMDs)
	visit := func(command *hw.Command) error {
		c.methods[method{command.Subchannel, command.Method}] = true
		for next := command.QMD; command.Kind == hw.LaunchCommand && next != 0; {
			q, _, err := p.QMD(next)
			if err != nil {
				return err
			}
			next = q.Next
			c.addQMD(&q, relative)
			l.QMDs = append(l.QMDs, q)
		}
		return nil
	}
	var decoder hw.Decoder
	for submission := range p.Submissions() {
		if err := errors.Join(decoder.Walk(submission.Segment, visit), decoder.End()); err != nil {
			return l, err
		}
	}
	return l, nil
}

// addQMD notes the fields that q sets, and passes each of its addresses to relocate.
func (c *coverage) addQMD(q *hw.QMD, relocate func(*hw.VA)) {
	eachLeaf(reflect.ValueOf(q).Elem(), reflect.ValueOf(&c.qmd).Elem(), func(field, seen reflect.Value) {
		if field.IsZero() {
			return
		}
		seen.Set(field)
		if a, ok := field.Addr().Interface().(*hw.VA); ok {
			relocate(a)
		}
	})
}

// eachLeaf visits the numbers and flags of two values of one type, side by side.
func eachLeaf(a, b reflect.Value, visit func(a, b reflect.Value)) {
	switch a.Kind() {
	case reflect.Struct:
		for i := range a.NumField() {
			eachLeaf(a.Field(i), b.Field(i), visit)
		}
	case reflect.Array:
		for i := range a.Len() {
			eachLeaf(a.Index(i), b.Index(i), visit)
		}
	default:
		visit(a, b)
	}
}

// setFields lists the paths to the parts of v that are not zero.
func setFields(path string, v reflect.Value) (paths []string) {
	switch {
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			paths = append(paths, setFields(path+"."+field.Name, value)...)
		}
	case v.Kind() == reflect.Array:
		for i := range v.Len() {
			paths = append(paths, setFields(fmt.Sprintf("%s[%d]", path, i), v.Index(i))...)
		}
	case !v.IsZero():
		paths = []string{path[1:]}
	}
	return paths
}

func (c *coverage) summary(executable []*sass.Form) Coverage {
	sum := c.Coverage
	namesakes := map[string]int{}
	for _, form := range executable {
		// Shards' reports are merged by name, so forms of one opcode are numbered.
		name := form.String()
		namesakes[name]++
		if n := namesakes[name]; n > 1 {
			name += fmt.Sprintf(" (%d)", n)
		}
		if c.forms[form] {
			sum.Forms++
		} else {
			sum.MissedForms = append(sum.MissedForms, name)
		}
	}
	sum.ExecutableForms = len(executable)
	for m := range c.methods {
		sum.Methods = append(sum.Methods, hw.Call{Subchannel: m.subchannel, Method: m.method}.Name())
	}
	slices.Sort(sum.Methods)
	sum.Methods = slices.Compact(sum.Methods)
	sum.QMDFields = setFields("", reflect.ValueOf(c.qmd))
	slices.Sort(sum.QMDFields)
	return sum
}

// with returns what either of two runs of one build has reached.
func (c Coverage) with(other Coverage) Coverage {
	missedToo := map[string]bool{}
	for _, form := range other.MissedForms {
		missedToo[form] = true
	}
	both := Coverage{
		ExecutableForms: c.ExecutableForms, Spills: c.Spills + other.Spills,
		Methods: union(c.Methods, other.Methods), QMDFields: union(c.QMDFields, other.QMDFields),
		MostLaunches: max(c.MostLaunches, other.MostLaunches),
	}
	for _, form := range c.MissedForms {
		if missedToo[form] {
			both.MissedForms = append(both.MissedForms, form)
		}
	}
	both.Forms = both.ExecutableForms - len(both.MissedForms)
	return both
}

func union(a, b []string) []string {
	all := slices.Concat(a, b)
	slices.Sort(all)
	return slices.Compact(all)
}
