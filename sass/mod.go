package sass

// Mod is one dotted suffix of a mnemonic, spelt as NVIDIA prints it, without
// the dot. The constants name those that change what an instruction computes;
// any other can be written as Mod("LTC128B").
type Mod string

// Data types.
const (
	ModU8     Mod = "U8"
	ModS8     Mod = "S8"
	ModU16    Mod = "U16"
	ModS16    Mod = "S16"
	ModU32    Mod = "U32"
	ModS32    Mod = "S32"
	ModU64    Mod = "U64"
	ModS64    Mod = "S64"
	ModU4     Mod = "U4"
	ModS4     Mod = "S4"
	ModF16    Mod = "F16"
	ModBF16   Mod = "BF16"
	ModTF32   Mod = "TF32"
	ModF32    Mod = "F32"
	ModF64    Mod = "F64"
	ModE4M3   Mod = "E4M3"
	ModE5M2   Mod = "E5M2"
	ModF16x2  Mod = "F16x2"
	ModBF16x2 Mod = "BF16x2"
	ModBF16V2 Mod = "BF16_V2"
	ModU16x2  Mod = "U16x2"
	ModS16x2  Mod = "S16x2"
)

// Access sizes in bits.
const (
	Mod32  Mod = "32"
	Mod64  Mod = "64"
	Mod128 Mod = "128"
)

// Rounding and range.
const (
	ModRN        Mod = "RN"
	ModRM        Mod = "RM"
	ModRP        Mod = "RP"
	ModRZ        Mod = "RZ"
	ModFLOOR     Mod = "FLOOR"
	ModCEIL      Mod = "CEIL"
	ModTRUNC     Mod = "TRUNC"
	ModFTZ       Mod = "FTZ"
	ModFMZ       Mod = "FMZ"
	ModSAT       Mod = "SAT"
	ModSATFINITE Mod = "SATFINITE"
	ModRELU      Mod = "RELU"
	ModNTZ       Mod = "NTZ"
	ModNAN       Mod = "NAN"
	ModXORSIGN   Mod = "XORSIGN"
	ModD2        Mod = "D2"
	ModD4        Mod = "D4"
	ModD8        Mod = "D8"
	ModM2        Mod = "M2"
	ModM4        Mod = "M4"
	ModM8        Mod = "M8"
)

// Comparisons; a final U also holds for unordered operands.
const (
	ModF   Mod = "F"
	ModLT  Mod = "LT"
	ModEQ  Mod = "EQ"
	ModLE  Mod = "LE"
	ModGT  Mod = "GT"
	ModNE  Mod = "NE"
	ModGE  Mod = "GE"
	ModT   Mod = "T"
	ModNUM Mod = "NUM"
	ModLTU Mod = "LTU"
	ModEQU Mod = "EQU"
	ModLEU Mod = "LEU"
	ModGTU Mod = "GTU"
	ModNEU Mod = "NEU"
	ModGEU Mod = "GEU"
	ModEX  Mod = "EX"
	ModBF  Mod = "BF"
	ModBM  Mod = "BM"
)

// Ways to combine values.
const (
	ModAND  Mod = "AND"
	ModOR   Mod = "OR"
	ModXOR  Mod = "XOR"
	ModADD  Mod = "ADD"
	ModSUM  Mod = "SUM"
	ModMIN  Mod = "MIN"
	ModMAX  Mod = "MAX"
	ModINC  Mod = "INC"
	ModDEC  Mod = "DEC"
	ModEXCH Mod = "EXCH"
	ModCAS  Mod = "CAS"
	ModCAST Mod = "CAST"
	ModSPIN Mod = "SPIN"
	ModPOPC Mod = "POPC"
	ModPAND Mod = "PAND"
)

// Integer variants.
const (
	ModX    Mod = "X"
	ModHI   Mod = "HI"
	ModLO   Mod = "LO"
	ModWIDE Mod = "WIDE"
	ModSX32 Mod = "SX32"
	ModL    Mod = "L"
	ModR    Mod = "R"
	ModW    Mod = "W"
	ModSH   Mod = "SH"
	ModF4E  Mod = "F4E"
	ModB4E  Mod = "B4E"
	ModRC8  Mod = "RC8"
	ModECL  Mod = "ECL"
	ModECR  Mod = "ECR"
	ModRC16 Mod = "RC16"
	Mod2A   Mod = "2A"
	Mod4A   Mod = "4A"
	ModACC  Mod = "ACC"
	ModB1   Mod = "B1"
	ModB2   Mod = "B2"
	ModB3   Mod = "B3"
)

// MUFU functions.
const (
	ModCOS    Mod = "COS"
	ModSIN    Mod = "SIN"
	ModEX2    Mod = "EX2"
	ModLG2    Mod = "LG2"
	ModRCP    Mod = "RCP"
	ModRSQ    Mod = "RSQ"
	ModRCP64H Mod = "RCP64H"
	ModRSQ64H Mod = "RSQ64H"
	ModSQRT   Mod = "SQRT"
	ModTANH   Mod = "TANH"
)

// Packing and matrices.
const (
	ModPACKAB       Mod = "PACK_AB"
	ModPACKB        Mod = "PACK_B"
	ModUNPACKB      Mod = "UNPACK_B"
	ModPACKABMERGEC Mod = "PACK_AB_MERGE_C"
	ModMERGEC       Mod = "MERGE_C"
	ModHAND         Mod = "H_AND"
	ModMMA          Mod = "MMA"
	ModSP           Mod = "SP"
	ModM88          Mod = "M88"
	ModMT88         Mod = "MT88"
	Mod2            Mod = "2"
	Mod4            Mod = "4"
	Mod884          Mod = "884"
	Mod1684         Mod = "1684"
	Mod1688         Mod = "1688"
	Mod8816         Mod = "8816"
	Mod8832         Mod = "8832"
	Mod16816        Mod = "16816"
	Mod16832        Mod = "16832"
	Mod16864        Mod = "16864"
)

// Memory.
const (
	ModE        Mod = "E"
	ModCONSTANT Mod = "CONSTANT"
	ModSTRONG   Mod = "STRONG"
	ModMMIO     Mod = "MMIO"
	ModCTA      Mod = "CTA"
	ModSM       Mod = "SM"
	ModGPU      Mod = "GPU"
	ModSYS      Mod = "SYS"
	ModSC       Mod = "SC"
	ModZFILL    Mod = "ZFILL"
	ModBYPASS   Mod = "BYPASS"
	ModG        Mod = "G"
	ModS        Mod = "S"
)

// Warps, barriers and branches.
const (
	ModALL        Mod = "ALL"
	ModANY        Mod = "ANY"
	ModIDX        Mod = "IDX"
	ModUP         Mod = "UP"
	ModDOWN       Mod = "DOWN"
	ModBFLY       Mod = "BFLY"
	ModSYNC       Mod = "SYNC"
	ModARV        Mod = "ARV"
	ModRED        Mod = "RED"
	ModRESULT     Mod = "RESULT"
	ModDIV        Mod = "DIV"
	ModCONV       Mod = "CONV"
	ModU          Mod = "U"
	ModREL        Mod = "REL"
	ModABS        Mod = "ABS"
	ModNOINC      Mod = "NOINC"
	ModNODEC      Mod = "NODEC"
	ModCOLLECTIVE Mod = "COLLECTIVE"
	ModCLEAR      Mod = "CLEAR"
	ModTRAP       Mod = "TRAP"
)

// isType reports whether m names a data type.
func (m Mod) isType() bool {
	switch m {
	case ModU8, ModS8, ModU16, ModS16, ModU32, ModS32, ModU64, ModS64, ModU4, ModS4, ModF16, ModBF16, ModTF32,
		ModF32, ModF64, ModE4M3, ModE5M2, ModF16x2, ModBF16x2, ModBF16V2, ModU16x2, ModS16x2:
		return true
	}
	return false
}
