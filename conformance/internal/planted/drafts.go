package main

var (
	byDesks     = [2]string{"./sim/internal/check/draft", "."}
	byDrafts    = [2]string{"./sim/internal/gpu", "TestDrafts"}
	byShortCuts = [2]string{"./sim/internal/gpu", "TestShortCuts"}
)

var draftBugs = []checkerBug{
	raceBug("workers' writes do not meet", "draft", "conflicts |= again", "conflicts |= again & 0", byDesks),
	raceBug("a worker's reads do not meet another's writes", "draft", "both |= atomic.LoadUint64(&b[i]) & bytes", "both |= b[i] & bytes & 0", byDesks),
	raceBug("a discarded draft is not undone", "draft", "		d.restore()\n", "", byDrafts),
	raceBug("a store in some lanes claims nothing", "draft", "		as = writing\n", "", byDrafts),
	raceBug("the sieve takes a meeting of one warp for a barrier", "draft", "differs&warpBits == 0 && earlier < v.synced", "earlier < v.synced", byDrafts),
	raceBug("a verdict of the sieve serves other addresses", "draft", "who, e.Lanes, uint32(e.base),", "who, e.Lanes, 0,", byDrafts),
	raceBug("the ledger is not replayed", "draft", "		b.replay(m, a)\n", "", byDrafts),
	raceBug("shared memory stays filled", "undefined", "t.block.filling.filled = false", "t.block.filling.looks = 0", byShortCuts),
	{bug{"drafts: reductions come in any order", "sim/internal/exec", "return cmp.Compare(a.first, b.first)", "return cmp.Compare(b.first, a.first)"}, byDrafts[0], byDrafts[1]},
	{bug{"tailoring: a load shares a store's window", "sim/internal/exec", "groupKey{p.limiter.Class(pc), kind}", "groupKey{p.limiter.Class(pc), 0}"}, byShortCuts[0], byShortCuts[1]},
}
