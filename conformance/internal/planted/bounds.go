package main

const boundsTests = "./sim/internal/check/bounds"

//nolint:lll // A table.
var boundsBugs = []checkerBug{
	{bug{"bounds: a window stays open for another loaded pointer", "sim/internal/exec", "l.Access(l.MaskAnd(when, lanes), probe,", "l.Access(l.MaskAndNot(lanes, lanes), probe,"}, boundsTests, "Overruns"},
	{bug{"bounds: a pointer outlives the next load of its origin", "sim/internal/check/bounds/origin", "t.values.forget(t.registers[:], remade)", "t.values.forget(t.registers[:0], remade)"}, boundsTests, "Overruns"},
	{bug{"bounds: the difference of two pointers leads nowhere", "sim/internal/check/bounds", "for _, o := range t.site.Others {", "for _, o := range t.site.Others[:0] {"}, boundsTests, "Overruns"},
	{bug{"bounds: shared arrays are laid out with no padding", "internal/core/loader/arrays", "offsets[d.name] = first + start", "offsets[d.name] = first + end"}, boundsTests, "Overruns"},
	{bug{"bounds: a replaced argument keeps its old slice", "internal/core/lower", "listener.Argument(bank.Base,", "listener.Argument(bank.Base+0x1000,"}, boundsTests, "Plans"},
	{bug{"bounds: freed addresses are handed out again", "internal/core", "m.dataHeaps[kind].Quarantine()", "_ = kind"}, boundsTests, "Stale"},
}
