package main

// raceBug is a bug in package check or one below it, which the tests of a package that match a pattern must catch.
func raceBug(name, below, old, replacement string, tests [2]string) checkerBug {
	return checkerBug{bug{"races: " + name, "sim/internal/check/" + below, old, replacement}, tests[0], tests[1]}
}

var (
	byReference = [2]string{"./sim/internal/gpu", "TestCheckerEqualsReference"}
	byKernels   = [2]string{"./sim", "Test(Pairs|Idioms|Flags|Locks|VolatileWords|Lanes|.*Copies)$|Suppress"}
	byDesks     = [2]string{"./sim/internal/check/draft", "."}
	byDrafts    = [2]string{"./sim/internal/gpu", "TestDrafts"}
	byShortCuts = [2]string{"./sim/internal/gpu", "TestShortCuts"}
	byShadow    = [2]string{"./sim/internal/check/shadow", "."}
)

var raceBugs = []checkerBug{
	raceBug("a barrier orders what comes after it too", "causality",
		"s.Tick < b.floor", "s.Tick <= b.floor", byReference),
	raceBug("a named barrier orders the whole block", "causality",
		"(!counted || a.waiting == b.allWarps())", "true", byKernels),
	raceBug("a block's fence reaches the device", "causality",
		"if deviceWide {", "if true {", byKernels),
	raceBug("a flag needs no acquire fence", "causality",
		"case s.Block == b.id: //", "case true: //", byKernels),
	raceBug("part of a warp synchronises all of it", "causality",
		"if lanes == vec.AllLanes {", "if lanes != 0 {", byKernels),
	raceBug("a wait covers an mbarrier's open phase", "causality",
		"b.mbarrier(at).settled)", "b.mbarrier(at).pending)", byKernels),
	raceBug("a bulk copy needs no proxy fence", "causality",
		"return b.proxyFenced.covers(s) ||", "return true ||", byKernels),
	raceBug("a load does not meet atomics", "shadow",
		"return t[Write] | t[StrongWrite]", "return t[Write]", byReference),
	raceBug("a warp's lanes pass for one thread", "shadow",
		"r.Agent != a.Agent || !a.SameLanes(r)", "r.Agent != a.Agent", byKernels),
	raceBug("splitting a line shifts its lanes", "shadow",
		"span(0, uint32(words*q))", "span(0, uint32(words*q+1))", byShadow),
	raceBug("thinning keeps only one warp's reads", "shadow",
		"drop := r.Mask & (twice[r.Warp%32] |", "drop := r.Mask & (inBlock |", byShadow),
	raceBug("deferred loads are never recorded", ".",
		"b.shared.Add(&shadow.Access{Record: d.record, Addresses: d.addresses})", "", byReference),
	raceBug("loads of a buffer that is written are spared", ".",
		"a.Use <= survey.Reload && a.From&written == 0", "a.Use <= survey.Reload", byReference),
	raceBug("a stored value never counts as an update", "idiom",
		"&& !stored(isMove)", "&& false", byKernels),
	raceBug("a suppression of one kind hides every kind", "../../../internal/suppress",
		`s.kind != "" && s.kind != kind, `, "", byKernels),
}

var draftBugs = []checkerBug{
	raceBug("workers' writes do not meet", "draft", "conflicts |= again", "conflicts |= again & 0", byDesks),
	raceBug("a worker's reads do not meet another's writes", "draft",
		"both |= atomic.LoadUint64(&b[i]) & bytes", "both |= b[i] & bytes & 0", byDesks),
	raceBug("a discarded draft is not undone", "draft", "		d.restore()\n", "", byDrafts),
	raceBug("pages that start alike share a backup", "draft",
		"bytes.HasPrefix(d.latestPage, memory)", "bytes.HasPrefix(d.latestPage, memory[:8])", byDesks),
	raceBug("a store in some lanes claims nothing", "draft", "		as = writing\n", "", byDrafts),
	raceBug("the sieve takes a meeting of one warp for a barrier", "draft",
		"differs&warpBits == 0 && earlier < v.synced", "earlier < v.synced", byDrafts),
	raceBug("a verdict of the sieve serves other addresses", "draft",
		"who, e.Lanes, uint32(e.base),", "who, e.Lanes, 0,", byDrafts),
	raceBug("the ledger is not replayed", "draft", "		b.replay(m, a)\n", "", byDrafts),
	raceBug("shared memory stays filled", "undefined",
		"t.block.filling.filled = false", "t.block.filling.looks = 0", byShortCuts),
	{bug{"drafts: reductions come in any order", "sim/internal/exec",
		"return cmp.Compare(a.first, b.first)", "return cmp.Compare(b.first, a.first)"}, byDrafts[0], byDrafts[1]},
	{bug{"tailoring: a load shares a store's window", "sim/internal/exec",
		"groupKey{p.limiter.Class(pc), kind}", "groupKey{p.limiter.Class(pc), 0}"}, byShortCuts[0], byShortCuts[1]},
}
