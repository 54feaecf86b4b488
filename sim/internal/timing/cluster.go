package timing

import (
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/exec"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// Executing is the executor's record of a grid that is not done.
func (g *Grid) Executing() *exec.Grid { return g.run }

// isStepped reports whether the executor runs each of the grid's steps when it issues, and not ahead.
func (g *Grid) isStepped() bool { return !g.run.RunsAhead() }

func (g *Grid) hasClusters() bool { return g.run.Cluster != hw.Dim3{} }

// gpcs divides the SMs into the groups that a cluster must lie within. The few SMs of a sample are one group.
func (m *Machine) gpcs() (groups [][]sm) {
	if len(m.sms) < m.GPU.SMs {
		return [][]sm{m.sms}
	}
	rest := m.sms
	for gpc := range m.GPU.GPCs {
		size := m.GPU.GPCSize(gpc)
		groups, rest = append(groups, rest[:size]), rest[size:]
	}
	return groups
}

// dispatchClusters gives each GPC a cluster of each waiting grid, where there is room for all its blocks at once.
func (m *Machine) dispatchClusters() error {
	for _, g := range m.unstarted {
		if !g.hasClusters() || g.start > m.now {
			continue
		}
		for _, gpc := range m.gpcs() {
			if sms := g.roomIn(gpc); sms != nil {
				m.vacancy = true
				if err := m.placeCluster(g, sms); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// roomIn picks an SM for each block of the grid's next cluster, the emptiest first. It gives nil if they do not fit.
func (g *Grid) roomIn(gpc []sm) (sms []int) {
	if g.started == g.blocks {
		return nil
	}
	extra := make([]int, len(gpc))
	for range g.run.ClusterBlocks() {
		best := -1
		for i := range gpc {
			emptier := best < 0 || len(gpc[i].blocks)+extra[i] < len(gpc[best].blocks)+extra[best]
			if emptier && gpc[i].fits(g, extra[i]+1) {
				best = i
			}
		}
		if best < 0 {
			return nil
		}
		extra[best]++
		sms = append(sms, gpc[best].id)
	}
	return sms
}

func (m *Machine) placeCluster(g *Grid, sms []int) error {
	size := uint64(len(sms))
	index := g.started / size
	if g.sampling != nil && g.sampling.population > 0 {
		index = spread(index, g.blocks/size, g.sampling.population/size)
	}
	peers := make([]*block, len(sms))
	for rank, member := range g.run.StartCluster(index, sms) {
		s := &m.sms[sms[rank]]
		if !slices.Contains(m.active, s) {
			m.active = append(m.active, s)
		}
		b := s.admit(g, member.Index, m.now)
		if err := s.start(b, member); err != nil {
			return err
		}
		b.peers, peers[rank] = peers, b
	}
	return nil
}

// cancel takes the next cluster out of the grid, for a block that takes over its work.
func (g *Grid) cancel() (index uint64, cancelled bool) {
	if g.started == g.blocks || g.sampling != nil && g.sampling.population > 0 {
		return 0, false
	}
	size := uint64(g.run.ClusterBlocks())
	index = g.started / size
	if !g.hasClusters() {
		index = g.nextIndex()
	}
	g.started += size
	g.BlocksDone += size
	return index, true
}

// reachPeer sends some bytes of the access in hand to another SM, or fetches them from there.
func (x *transaction) reachPeer(bytes uint64) {
	s, m := x.sm, x.sm.machine
	sent := max(x.start*ticksPerCycle, s.peerLink)
	s.peerLink = sent + ceilDiv(bytes, hw.SectorBytes)*m.peerSector
	// The latency was measured with one sector.
	last := max(sent, s.peerLink-min(s.peerLink, m.peerSector))
	x.answered = max(x.answered, last/ticksPerCycle+m.peer)
	m.talked = true
}

// tellCluster has an arrival at the cluster's barrier reach every block at t.
func (b *block) tellCluster(t Cycle) {
	for rank, peer := range b.peers {
		if b.Peer(rank) != nil {
			peer.gathered = max(peer.gathered, t)
		}
	}
}

// tellPeers has the mbarriers that the access in hand has used in other blocks wait until it is done.
func (x *transaction) tellPeers(done Cycle) {
	b := x.warp.block
	for rank := range vec.EachLane(x.peers) {
		if b.Peer(rank) != nil {
			b.peers[rank].expect(x.barrier, done)
		}
	}
}
