package sass

import (
	"fmt"
	"strconv"
)

// NumScoreboards is the number of scoreboards that a warp has.
const NumScoreboards = 6

// Scoreboard names one of a warp's counters, 0 to 5, or is [NoScoreboard].
type Scoreboard uint8

// NoScoreboard says that an instruction increments no counter.
const NoScoreboard Scoreboard = 7

// Control is the scheduling part of an instruction. Its zero value names
// scoreboard 0 twice: start from [DefaultControl] instead.
type Control struct {
	Stall uint8      // least cycles until the warp's next issue, 0 to 15
	Yield bool       // give up the next cycle; stalls 0 and 12 to 15 need it. Bit 109 is its inverse
	Write Scoreboard // counts until the results are written
	Read  Scoreboard // counts until the sources have been read
	Wait  uint8      // mask of the scoreboards that must be zero before issue
	Reuse uint8      // mask of the ports whose value stays in the operand cache; see [Port.Mask]
}

// DefaultControl is what [Parse] gives an instruction written without a control word.
var DefaultControl = Control{Stall: 15, Yield: true, Write: NoScoreboard, Read: NoScoreboard}

var (
	stallBits   = span{105, 4}
	stayBit     = span{109, 1}
	writeBits   = span{110, 3}
	readBits    = span{113, 3}
	waitBits    = span{116, 6}
	reuseBits   = span{122, 4}
	controlBits = span{105, 21}
)

// Control returns w's control word, which every form keeps in the same bits.
func (w Word) Control() Control {
	return Control{
		Stall: uint8(stallBits.get(w)), Yield: stayBit.get(w) == 0,
		Write: Scoreboard(writeBits.get(w)), Read: Scoreboard(readBits.get(w)),
		Wait: uint8(waitBits.get(w)), Reuse: uint8(reuseBits.get(w)),
	}
}

// WithControl returns w with its control word replaced, or an error if a value does not fit its field.
func (w Word) WithControl(c Control) (Word, error) {
	if c.Stall > 15 || c.Write > NoScoreboard || c.Read > NoScoreboard || c.Wait >= 1<<NumScoreboards || c.Reuse > 15 {
		return w, fmt.Errorf("control word out of range: stall %d, write %d, read %d, wait %#x, reuse %#x",
			c.Stall, c.Write, c.Read, c.Wait, c.Reuse)
	}
	return w.andNot(controlBits.place(^uint64(0))).
		or(stallBits.place(uint64(c.Stall))).or(stayBit.place(b2u(!c.Yield))).
		or(writeBits.place(uint64(c.Write))).or(readBits.place(uint64(c.Read))).
		or(waitBits.place(uint64(c.Wait))).or(reuseBits.place(uint64(c.Reuse))), nil
}

// String gives c as the assembler reads it, such as {stall=2 yield wr=0 rd=1 wait=2,3}.
func (c Control) String() string { return string(c.append(nil)) }

func (c Control) append(b []byte) []byte {
	b = strconv.AppendUint(append(b, "{stall="...), uint64(c.Stall), 10)
	if c.Yield {
		b = append(b, " yield"...)
	}
	if c.Write != NoScoreboard {
		b = append(append(b, " wr="...), '0'+byte(c.Write))
	}
	if c.Read != NoScoreboard {
		b = append(append(b, " rd="...), '0'+byte(c.Read))
	}
	b = appendSet(b, " wait=", c.Wait)
	b = appendSet(b, " reuse=", c.Reuse)
	return append(b, '}')
}

// appendSet lists the set bits of mask after key, or nothing if there are none.
func appendSet(b []byte, key string, mask uint8) []byte {
	for i := range byte(8) {
		if mask>>i&1 != 0 {
			b = append(append(b, key...), '0'+i)
			key = ","
		}
	}
	return b
}
