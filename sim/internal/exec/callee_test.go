package exec

import (
	"encoding/binary"
	"errors"
	"testing"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sass"
)

// ptxas keeps the place of an extern in a register from one call to the next, so that
// the second could take any word of the bank. Some of those point to data.
func TestCallsThroughABankThatHasDataAreProved(t *testing.T) {
	const returnWords = 2 // The function comes last.
	for index, wantErr := range map[string]error{"0x0": nil, "0x8": hw.ErrOutOfBounds} {
		r := newRig(t, drivers[0], 1, 32)
		r.load(`
	MOV R6, RZ
	MOV R21, RZ
	MOV R16, ` + index + `
	LDC.64 R8, c[0x4][RZ]
	MOV R20, ` + "`(again)" + `
	CALL.ABS.NOINC R8
again:
	LDC.64 R8, c[0x4][R16]
	MOV R20, ` + "`(done)" + `
	CALL.ABS.NOINC R8
done:` + storeR6 + `
	IADD3 R6, R6, 0x1, RZ
	RET.REL.NODEC R20 0x0`)
		function := codeBase
		for at := range len(r.memory.code) / sass.WordSize {
			if in, _ := sass.Decode(hw.SM86, sass.ReadWord(r.memory.code[at*sass.WordSize:])); in.Op == sass.RET {
				function += hw.VA(at+1-returnWords) * sass.WordSize
			}
		}
		r.launch.Banks[4], _ = binary.Append(nil, binary.LittleEndian, []hw.VA{function, dataBase})
		if _, err := r.run(); !errors.Is(err, wantErr) || err == nil && r.memory.words[0] != 2 {
			t.Errorf("index %s: error %v after %d calls", index, err, r.memory.words[0])
		}
		for _, p := range r.programs {
			if p.tracked {
				t.Error("the kernel is tracked")
			}
		}
	}
}
