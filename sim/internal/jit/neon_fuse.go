package jit

import "github.com/doorbell/doorbell/sim/internal/vec"

// A wide product takes the low word of each 64-bit element, so the builder first zips its arguments.
// NEON multiplies half of a vector's words instead, and needs no such step. The product's Imm says which half.
const (
	ofElements = iota
	ofLowerWords
	ofUpperWords
)

// A fuser rewrites a copy of a program into the operations that suit NEON. It is kept for its buffers.
type fuser struct{ program vec.Program }

func (f *fuser) fuse(original *vec.Program) *vec.Program {
	p := &f.program
	ops, lastUse := append(p.Ops[:0], original.Ops...), zeroed(p.LastUse, len(original.Ops))
	*p = *original
	p.Ops, p.LastUse = ops, lastUse
	for id := vec.ID(len(ops) - 1); id > 0; id-- {
		op := &ops[id]
		switch op.Kind {
		case vec.MulWideU, vec.MulWideS:
			fuseProduct(ops, op)
		case vec.ZipLow, vec.ZipHigh:
			if lastUse[id] == 0 {
				*op = vec.Op{}
			}
		}
		p.Inputs(op, func(in vec.ID) { lastUse[in] = max(lastUse[in], id) })
	}
	return p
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
