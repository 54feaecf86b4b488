package probe

// A rung is one experiment, and what to try if it fails.
type rung struct {
	number int
	name   string
	climb  func(*experiment)
	// The alternatives, in the order that they are tried.
	switches, variants []string
	// Every later rung depends on a basic one.
	basic, recorded, faults bool
}

// The variants of the rungs' own commands.
const (
	copiedCode      = "copied-code"
	largestCarveOut = "largest-carve-out"
	tpcLimit        = "tpc-limit"
	narrowPayloads  = "32-bit"
	reportSemaphore = "report-semaphore"
	invalidateAll   = "invalidate-all"
	waitForIdle     = "wait-for-idle"
)

// avoidBAR1 is all that it takes to use none of BAR1: no-bar alone leaves the rings and Hopper's doorbell there.
const avoidBAR1 = "no-bar,host-ring,bar0-doorbell"

// FaultRung is the number of the rung that faults on purpose. It is climbed last.
const FaultRung = 11

var rungs = []rung{{
	number: 1, name: "a compute channel in a UVM address space", climb: openChannels, basic: true,
	switches: []string{
		"no-preemption", "copy-params", "va-size", "hmm", "no-debugger", "bar0-doorbell", "no-bar", avoidBAR1,
	},
}, {
	number: 2, name: "the doorbell and the ring", climb: ringDoorbell, basic: true,
	switches: []string{"bar0-doorbell", "host-ring", avoidBAR1},
}, {
	number: 3, name: "launches", climb: launch, basic: true, recorded: true,
	switches: []string{"no-preemption", "no-debugger", "copy-params"}, variants: []string{copiedCode, invalidateAll},
}, {
	number: 4, name: "shared memory", climb: sharedMemory, recorded: true,
	variants: []string{largestCarveOut},
}, {
	number: 5, name: "local memory", climb: localMemory, recorded: true,
	switches: []string{"no-preemption"}, variants: []string{tpcLimit},
}, {
	number: 6, name: "64-bit semaphores and waiting for idle", climb: semaphores, recorded: true,
	variants: []string{narrowPayloads, reportSemaphore},
}, {
	number: 7, name: "stale constants and code", climb: staleness,
	variants: []string{invalidateAll},
}, {
	number: 8, name: "copies", climb: copies,
	switches: []string{"copy-params", "no-copy-engine"},
}, {
	number: 9, name: "waking from a sleep", climb: wakeUp,
	switches: []string{"no-events", "no-preemption"},
}, {
	number: 10, name: "QMD releases and chains", climb: chain, recorded: true,
	variants: []string{waitForIdle},
}, {
	number: 12, name: "code, QMDs and arguments written through BAR1", climb: throughBAR, recorded: true,
	switches: []string{"no-bar"}, variants: []string{invalidateAll},
}, {
	number: 13, name: "a second channel group", climb: secondGroup, recorded: true,
	switches: []string{"no-preemption", "no-debugger"},
}, {
	number: 14, name: "work beside a resident kernel", climb: besideResident,
	switches: []string{"no-preemption"},
}, {
	number: 15, name: "new channels beside a resident kernel", climb: joinResident,
}, {
	number: FaultRung, name: "a fault, and opening again", climb: fault, faults: true,
	switches: []string{"no-debugger"},
}}
