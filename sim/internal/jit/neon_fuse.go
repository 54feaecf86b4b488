package jit

import "github.com/doorbell/doorbell/sim/internal/vec"

// A wide product takes the low word of each 64-bit element, so the builder first zips its arguments.
// NEON multiplies half of a vector's words instead, and needs no such step. The product's Imm says which half.
const (
	ofElements = iota
	ofLowerWords
	ofUpperWords
)

// fuseForNEON rewrites a program into the operations that suit NEON.
func fuseForNEON(f *rewriting, original *vec.Program) *vec.Program {
	ops := f.start(original)
	for id := range ops {
		switch op := &ops[id]; op.Kind {
		case vec.MulWideU, vec.MulWideS:
			fuseProduct(ops, op)
		case vec.FAdd, vec.FFma:
			f.fuseNegations(op)
		}
	}
	return f.finish()
}

func fuseProduct(ops []vec.Op, product *vec.Op) {
	fused := *product
	fused.Imm = ofLowerWords
	varying := vec.Kind(0)
	for i, arg := range product.Args[:2] {
		zip := &ops[arg]
		if zip.Kind == vec.Const {
			continue
		}
		zipped := (zip.Kind == vec.ZipLow || zip.Kind == vec.ZipHigh) && zip.Args[0] == zip.Args[1]
		if !zipped || !zip.Uniform && varying != 0 && varying != zip.Kind {
			return
		}
		if !zip.Uniform {
			varying = zip.Kind
		}
		fused.Args[i] = zip.Args[0]
	}
	if varying == vec.ZipHigh {
		fused.Imm = ofUpperWords
	}
	*product = fused
}
