// Package isa says what each SASS instruction computes, once, in the 32-lane
// primitives of package vec. Control flow belongs to the executor.
//
// A meaning takes each modifier that it implements. One that is left over makes
// the instruction unsupported, so that nothing is ever ignored by accident.
package isa

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/doorbell/doorbell/internal/trait"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// Lower adds in to b's program. After an error, which wraps
// [errors.ErrUnsupported], the program must not run.
func Lower(b *warp.Builder, in *sass.Inst) error {
	meaning := meanings[in.VectorOp()]
	if meaning == nil {
		return fmt.Errorf("instruction %v: %w", in.Op, errors.ErrUnsupported)
	}
	l, _ := lowerings.Get().(*lowering)
	defer lowerings.Put(l)
	*l = lowering{Builder: b, inst: in, dst: in.Dst(), src: in.Src(), space: spaceOf(in.Traits().Space)}
	l.mods = slices.AppendSeq(l.store[:0], in.Mods())
	meaning(l)
	l.refuseLeftovers()
	if l.refused != "" {
		return fmt.Errorf("%v with %s: %w", in.Op, l.refused, errors.ErrUnsupported)
	}
	return nil
}

// lowering is one instruction on its way into a program. It is reused, so no call may keep it.
type lowering struct {
	*warp.Builder
	inst     *sass.Inst
	dst, src []sass.Operand
	space    warp.Space // of a load, store or atomic
	mods     []sass.Mod // those not yet taken
	store    [12]sass.Mod
	applied  uint16 // a bit for each source whose sign and swizzle have been applied
	refused  string
}

func spaceOf(s trait.Space) warp.Space {
	switch s {
	case trait.Generic:
		return warp.Generic
	case trait.Shared:
		return warp.Shared
	case trait.Local:
		return warp.Local
	}
	return warp.Global
}

var lowerings = sync.Pool{New: func() any { return new(lowering) }}

func (l *lowering) refuse(format string, args ...any) {
	if l.refused == "" {
		l.refused = fmt.Sprintf(format, args...)
	}
}

func (l *lowering) refuseLeftovers() {
	if len(l.mods) > 0 {
		l.refused = "modifier ." + string(l.mods[0])
	}
	for i, o := range l.src {
		if o.Kind == sass.Const && o.Desc != sass.Zero {
			l.refuse("a bindless constant bank")
		}
		if l.applied>>i&1 == 0 && (o.Neg || o.Abs || o.Not || o.Swizzle != sass.Whole) {
			l.refuse("a sign or swizzle on source %d", i+1)
		}
	}
}

// which takes the first modifier that is among the choices, or gives "".
func (l *lowering) which(choices ...sass.Mod) sass.Mod {
	for i, m := range l.mods {
		if slices.Contains(choices, m) {
			l.mods = slices.Delete(l.mods, i, i+1)
			return m
		}
	}
	return ""
}

// has takes one modifier.
func (l *lowering) has(m sass.Mod) bool { return l.which(m) != "" }

// ignore takes modifiers that cannot change a result, such as cache hints.
func (l *lowering) ignore(hints ...sass.Mod) {
	l.mods = slices.DeleteFunc(l.mods, func(m sass.Mod) bool { return slices.Contains(hints, m) })
}

// choose takes the first modifier that the table knows, and gives its entry.
func choose[T any](l *lowering, table map[sass.Mod]T, otherwise T) T {
	for _, m := range l.mods {
		if entry, ok := table[m]; ok {
			l.has(m)
			return entry
		}
	}
	return otherwise
}

// meanings leaves out uniform twins such as UIADD3, because only their registers differ from the vector instruction's.
var meanings = [sass.NumOps]func(*lowering){
	sass.IABS: absolute, sass.IADD: add2, sass.IADD3: add3,
	sass.IMAD: multiplyAdd, sass.LEA: shiftAdd,
	sass.ISETP: compareIntegers, sass.IMNMX: minMaxIntegers,
	sass.MOV: move, sass.SEL: selectBits,

	sass.BMSK: bitMask, sass.BREV: reverseBits,
	sass.FLO: findLeadingOne, sass.POPC: countOnes,
	sass.LOP3: logic, sass.PLOP3: predicateLogic,
	sass.PRMT: permute, sass.SGXT: extendField,
	sass.SHF: funnelShift,
	sass.P2R: packPredicates, sass.R2P: unpackPredicates,

	sass.IDP: dotProduct, sass.VABSDIFF: distance(32), sass.VABSDIFF4: distance(8), sass.VIADD: addPacked,
	sass.VIADDMNMX: addMinMaxPacked, sass.VIMNMX: minMaxPacked, sass.VIMNMX3: minMaxPacked,

	sass.FADD: addFloats, sass.FMUL: multiplyFloats, sass.FFMA: fuseFloats, sass.FMNMX: minMaxFloats,
	sass.FSEL: selectFloats, sass.FSET: setFloat, sass.FSETP: compareFloats,
	sass.FCHK: checkDivision, sass.MUFU: multiFunction,
	sass.DADD: addDoubles, sass.DMUL: multiplyDoubles, sass.DFMA: fuseDoubles, sass.DSETP: compareDoubles,
	sass.HADD2: addHalves, sass.HMUL2: multiplyHalves, sass.HFMA2: fuseHalves, sass.HMNMX2: minMaxHalves,
	sass.VHMNMX: minMaxHalves, sass.HSET2: setHalves, sass.HSETP2: compareHalves,
	sass.FHADD: addMixed, sass.FHFMA: fuseMixed,

	sass.F2F: floatToFloat, sass.F2FP: packFloats, sass.FRND: roundToWhole,
	sass.F2I: floatToInteger, sass.F2IP: packFloatsToBytes,
	sass.I2F: integerToFloat, sass.I2FP: integerToFloat, sass.I2I: narrowInteger, sass.I2IP: packIntegers,

	sass.HMMA: floatProduct, sass.QMMA: byteProduct, sass.OMMA: scaledProduct(4), sass.DMMA: doubleProduct,
	sass.IMMA: integerProduct, sass.BMMA: bitProduct,
	sass.HGMMA: multiplyInGroup, sass.QGMMA: multiplyInGroup, sass.IGMMA: multiplyInGroup, sass.BGMMA: multiplyInGroup,
	sass.LDSM: loadMatrix, sass.STSM: storeMatrix, sass.MOVM: moveMatrix,

	sass.LD: load, sass.LDG: load, sass.LDS: load, sass.LDL: load, sass.LDC: loadConstant, sass.QSPC: querySpace,
	sass.ST: store, sass.STG: store, sass.STS: store, sass.STL: store,
	sass.ATOM: readModifyWrite, sass.ATOMG: readModifyWrite, sass.ATOMS: readModifyWrite,
	sass.RED: readModifyWrite, sass.REDG: readModifyWrite,
	sass.MEMBAR: memoryBarrier, sass.CCTL: cacheControl, sass.CCTLL: cacheControl, sass.FENCE: proxyFence,
	sass.LDGSTS: copyAsync, sass.LDGDEPBAR: commitAsync, sass.DEPBAR: waitAsync,
	sass.ARRIVES: arriveAfterCopies, sass.SYNCS: barrierObject,
	sass.UBLKCP: copyBulk, sass.UBLKRED: reduceBulk, sass.UBLKPF: prefetchBulk, sass.UTMACMDFLUSH: commitAsync,
	sass.UTMALDG: loadTensor, sass.UTMASTG: storeTensor, sass.UTMAREDG: reduceTensor,
	sass.UTMAPF: prefetchTensor, sass.UTMACCTL: controlTensorMaps,
	sass.STAS: storeAsync, sass.REDAS: reduceAsync, sass.UGETNEXTWORKID: cancelCluster,

	sass.TEX: sampleTexture, sass.TXD: sampleWithGradients, sass.TLD: loadTexel, sass.TLD4: gatherTexels,
	sass.TXQ: measureTexture, sass.FSWZADD: addInQuads,
	sass.SULD: loadSurface, sass.SUST: storeSurface, sass.SURED: reduceSurface,

	sass.S2R: readSpecial, sass.CS2R: readSpecial, sass.R2UR: makeUniform, sass.ELECT: elect,
	sass.RPCMOV: moveReturnPC,
	sass.SHFL:   shuffle, sass.VOTE: vote, sass.MATCH: match, sass.REDUX: reduce, sass.NOP: syncWarp,

	// Faults surface at once.
	sass.ERRBAR: nothing, sass.CGAERRBAR: nothing,
	sass.PMTRIG: signalProfiler,
}

func nothing(*lowering) {}

func signalProfiler(l *lowering) { l.predicate(0) }
