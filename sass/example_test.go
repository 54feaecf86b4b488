package sass_test

import (
	"fmt"
	"log"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sass"
)

func ExampleDecode() {
	in, err := sass.Decode(hw.SM86, sass.Word{Lo: 0x0000000402047981, Hi: 0x000ea2000c1e1b00})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(in)
	fmt.Println(string(in.AppendSource(nil, 0, nil)))
	fmt.Println(in.Defs(), in.Uses(), in.AccessSize())
	// Output:
	// LDG.E.64 R4, [R2.64]
	// LDG.E.64 R4, idesc[UR4][R2.64] {stall=1 wr=2}
	// [R4 R5] [R2 R3 UR4 UR5] 8
}

func ExampleParse() {
	in, err := sass.Parse(hw.SM90, "FADD R2, R0, -R1 {stall=4}")
	if err != nil {
		log.Fatal(err)
	}
	in.Dst()[0].Reg = 7
	word, err := in.Encode()
	fmt.Println(in, word, err)

	_, err = sass.Parse(hw.SM90, "DADD R2, R0, R5")
	fmt.Println(err)
	// Output:
	// FADD R7, R0, -R1 0x000fe800000000008000000100077221 <nil>
	// column 14: expected an even register, to start a pair, found "R5"
}
