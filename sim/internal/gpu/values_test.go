package gpu

import (
	"testing"

	"github.com/doorbell/doorbell/hw"
)

// Each kernel runs for long enough to be tailored, and uses an undefined value only in its last block.
func TestShortCutsHideNoUndefinedValue(t *testing.T) {
	const (
		blocks, threads = 4096, 128
		half            = blocks * threads
		start           = `.target sm_86
.kernel late
.param a, 8
	S2R R0, SR_TID.X
	S2R R1, SR_CTAID.X
	IMAD R2, R1, 0x80, R0
	MOV R3, 0x1
	IMAD.WIDE R4, R2, R3, a
`
		end = "IADD3 R6, R6, 0x1, RZ\nSTG.E.U8 [R4.64], R6\nEXIT\n"
	)
	for name, code := range map[string]string{
		"a load beside a store": "STG.E.U8 [R4.64], R3\nLDG.E.U8 R6, [R4.64+0x80000]\n",
		"shared memory that was full": "STS.128 [R0.X16], RZ\n" + barrier +
			"ISETP.EQ.AND P0, PT, R1, 0xfff, PT\n@P0 STS [RZ], R20\n" + barrier + "LDS R6, [RZ]\n",
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, Config{Mode: Checked})
			buffer := hw.Range{Base: deviceBase, Size: 2 * half}
			r.mapDevice(buffer.Size)
			r.NameBuffer(buffer, "a")
			r.HostWrote(hw.Range{Base: buffer.Base, Size: buffer.Size - 1})
			qmd := r.kernelOf(start+code+end, blocks, threads, buffer.Base)
			r.check(r.run(func(p *hw.Push) {
				p.Launch(qmd)
				p.WaitIdle()
			}))
			for _, f := range r.Report().Findings {
				if f.Kind == hw.ErrUnwrittenRead && f.Site.Block.X == blocks-1 {
					return
				}
			}
			t.Error("the value was not found")
		})
	}
}
